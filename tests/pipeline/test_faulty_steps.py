"""A fault in any step fails the job, and leaves no result."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import limits_for, sort

from gpusort import VerificationError
from gpusort.batches import Batch
from gpusort.memory.spill import SpillFile
from gpusort.memory.store import Store
from gpusort.pipeline import merge, plan, split
from gpusort.pipeline.pieces import Encoder
from gpusort.words.verify import failure

ROWS = 2_000
KEYS = np.random.default_rng(0).integers(0, 500, ROWS)


@pytest.fixture(params=["cpu:", pytest.param("cuda:0/", marks=pytest.mark.gpu)])
def kind(request):
    return request.param


@pytest.fixture(params=[1, 3])
def group(request, opened, kind):
    return opened(f"{kind}{request.param}")


@pytest.fixture
def trio(opened, kind):
    return opened(f"{kind}3")


@pytest.fixture(params=["csv", "parquet"])
def fails(request, tmp_path):
    path = tmp_path / f"in.{request.param}"
    names = [f"name {row % 7}" for row in range(ROWS)]
    if request.param == "csv":
        path.write_text("k,name,v\n" + "".join(f"{k},{names[v]},{v}\n" for v, k in enumerate(KEYS)))
    else:
        table = pa.table({"k": KEYS, "name": names, "v": range(ROWS)})
        pq.write_table(table, path, row_group_size=100)

    def fails(group, match=None, by="k,name", tier="device", **options):
        limits = limits_for(tier, group, [path], by=by)
        with pytest.raises(VerificationError, match=match):
            sort(group, [path], tmp_path / "out", **limits, by=by, **options)
        assert list(tmp_path.iterdir()) == [path]

    return fails


def spoil(monkeypatch, owner, step, damage):
    """Pass what a step returns through `damage`."""
    honest = getattr(owner, step)
    monkeypatch.setattr(owner, step, lambda *given, **named: damage(honest(*given, **named)))


def changed(buffer, change):
    return buffer.owner.from_host(np.ascontiguousarray(change(buffer.owner.to_host(buffer))))


def flip_a_bit(array):
    array[array.size // 2] ^= 1
    return array


def swap(array):
    array[[0, -1]] = array[[-1, 0]]
    return array


def repeat_one(array):
    array[-1] = array[0]
    return array


def with_lane(batch, number, change):
    """The first lane from this one on that is stored."""
    lanes = list(batch.lanes)
    number = next(i for i in range(number, len(lanes)) if lanes[i] is not None)
    lanes[number] = replace(lanes[number], data=changed(lanes[number].data, change))
    return replace(batch, lanes=lanes)


def test_a_key_that_becomes_the_wrong_word(group, fails, monkeypatch):
    device = group.devices[-1]
    with device.working(None):
        ties = type(device.rows.all_tied(Batch(0, [])))
    spoil(
        monkeypatch,
        ties,
        "words_of_digits",
        lambda run: run._replace(words=changed(run.words, swap)),
    )
    fails(group, "out of order")


def test_a_key_that_parts_from_its_row(group, fails, monkeypatch):
    def damage(batch):
        return with_lane(batch, batch.fields[1].lane, np.zeros_like) if batch.fields else batch

    spoil(monkeypatch, group.devices[-1].rows, "take", damage)
    fails(group, by="k")


@pytest.mark.parametrize("damage", [swap, repeat_one, np.flip])
@pytest.mark.parametrize("by", ["k", "name"])
def test_a_rounds_order(group, fails, monkeypatch, damage, by):
    spoil(
        monkeypatch,
        group.devices[-1],
        "sort",
        lambda run: run._replace(values=changed(run.values, damage)),
    )
    fails(group, by=by)


def test_a_share_of_the_input_that_is_never_read(trio, fails, monkeypatch):
    spoil(monkeypatch, plan.Plan, "_shares", lambda shares: islice(shares, 1, None))
    fails(trio, "were not read")


def test_rows_that_never_reach_the_writer(trio, fails, monkeypatch):
    spoil(monkeypatch, Encoder, "_cuts", lambda cuts: [*cuts[:-1], cuts[-1] - 1])
    fails(trio, "1997 rows in place of 2000")


def test_a_failed_partition_frees_those_that_wait_for_its_count(trio, fails, monkeypatch):
    honest = merge.Merge._merge

    def faulty(own, number, *rest):
        if number == 0:
            raise failure("a test says so")
        return honest(own, number, *rest)

    monkeypatch.setattr(merge.Merge, "_merge", faulty)
    fails(trio, "a test says so")


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_cut_that_two_partitions_see_differently(trio, fails, monkeypatch, shift):
    def damage(partition):
        first = partition.first
        return partition._replace(first=first and first._replace(row=first.row + shift))

    spoil(monkeypatch, split.Split, "partition", damage)
    fails(trio)


def test_cuts_from_samples_in_the_wrong_order(trio, fails, monkeypatch):
    spoil(monkeypatch, split, "order_samples", np.sort)
    fails(trio)


@pytest.mark.parametrize("peer_access", [True, False])
def test_the_exchange(opened, kind, fails, monkeypatch, peer_access):
    group = opened(f"{kind}3", peer_access=peer_access)
    rows = group.devices[1].rows

    def damage(batch):
        is_exchanging = rows.device.ledger._phase == "exchange"
        return with_lane(batch, 0, np.flip) if is_exchanging else batch

    spoil(monkeypatch, rows, "join" if peer_access else "fetch", damage)
    fails(group)


@pytest.mark.parametrize("array", [0, 1, -1])
@pytest.mark.parametrize("options", [{}, {"limit": 900}, {"unique": True}], ids=str)
def test_a_run_that_waits_in_memory(group, fails, monkeypatch, array, options):
    def damage(stored):
        if stored.device is None:
            flip_a_bit(stored.batch.arrays[array])
        return stored

    spoil(monkeypatch, Store, "keep", damage)
    fails(group, tier="ram", **options)


def test_a_run_that_waits_on_disk(group, fails, monkeypatch):
    honest = SpillFile.write

    def rotten(file, position, data):
        own = np.frombuffer(data, np.uint8).copy()
        own[own.size // 16 * 8] ^= position == 0
        honest(file, position, own)

    monkeypatch.setattr(SpillFile, "write", rotten)
    fails(group, tier="disk")


@pytest.mark.parametrize(
    "options", [{}, {"limit": 5}, {"unique": True}, {"per": "name", "limit": 5}], ids=str
)
def test_the_gather_of_one_column(group, fails, monkeypatch, options):
    def damage(batch):
        """A text's records, or the column that is no key."""
        is_text = batch.lanes[0] is not None and batch.lanes[0].offsets is not None
        return with_lane(batch, 0 if is_text else 5, flip_a_bit)

    spoil(monkeypatch, group.devices[0].rows, "take", damage)
    fails(group, **options)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"by": "k", "unique": True}, "first of each key"),
        ({"per": "k", "by": "v", "limit": 2}, "groups do not begin|out of order"),
    ],
    ids=["unique", "per"],
)
@pytest.mark.parametrize(
    "damage",
    [
        lambda firsts: np.delete(firsts, 3),
        lambda firsts: np.union1d(firsts, [firsts[np.diff(firsts).argmax()] + 1]),
        lambda firsts: firsts + (np.arange(firsts.size) == np.diff(firsts).argmax()),
    ],
    ids=["drops a key", "keeps a second row", "keeps the second for the first"],
)
def test_the_first_rows_of_keys_and_groups(group, fails, monkeypatch, damage, options, complaint):
    spoil(monkeypatch, group.devices[0].rows, "firsts", lambda firsts: changed(firsts, damage))
    fails(group, complaint, **options)


@pytest.mark.parametrize("damage", [lambda rows: rows[1:], lambda rows: rows[:-1]])
def test_a_limit_that_drops_too_much(group, fails, monkeypatch, damage):
    spoil(monkeypatch, group.devices[0].rows, "rows_up_to", lambda rows: changed(rows, damage))
    fails(group, "was dropped", limit=5)
