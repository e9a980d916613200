"""Each step on whole rows, against plain Python. Both kinds of device pass the same tests."""

import random
import struct
from functools import cmp_to_key
from itertools import pairwise

import numpy as np
import pytest

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import offsets_of, ragged_lane
from gpusort.devices import OwnershipError
from gpusort.keys.fields import BytesField, NumberField
from gpusort.keys.hilbert import hilbert_index
from gpusort.words.ranking import find_order

WIDTHS = [1, 2, 3, 8, 16, 100]


@pytest.fixture(params=["cpu:2", pytest.param("cuda:0/2", marks=pytest.mark.gpu)])
def kind(request):
    return request.param


@pytest.fixture
def device(opened, kind):
    device = opened(kind).devices[0]
    with device.working(None):
        yield device


def fixed(values):
    return Lane(np.frombuffer(b"".join(values), np.uint8), len(values[0]))


def ragged(values):
    """It does not begin at offset 0."""
    offsets = offsets_of(np.array([3, *map(len, values)]))[1:]
    return ragged_lane(offsets, np.frombuffer(b"pad" + b"".join(values), np.uint8))


def random_rows(seed, count):
    rng = random.Random(seed)
    lengths = [0, 0, 1, 7, 8, 9, 63, 64, 65, 200] + [70_000] * (seed % 2)
    return [
        (
            *(rng.randbytes(width) for width in WIDTHS),
            rng.randbytes(rng.choice(lengths) if row % 50 == 7 else rng.choice(lengths[:9])),
            bytes(4),
        )
        for row in range(count)
    ]


def upload(device, rows):
    *same_width, uneven, _ = zip(*rows, strict=True)
    return device.rows.upload(Batch(len(rows), [*map(fixed, same_width), ragged(uneven), None]))


def rows_of(device, batch):
    def values(lane):
        if lane is None:
            return [bytes(4)] * batch.rows
        data = lane.data.tobytes()
        ends = np.arange(batch.rows + 1) * lane.width
        ends = ends if lane.offsets is None else lane.offsets - lane.base
        assert ends[-1] == len(data)
        return [data[start:stop] for start, stop in pairwise(ends)]

    return list(zip(*map(values, device.rows.download(batch).lanes), strict=True))


def positions(device, rows):
    return device.from_host(np.array(rows, np.int64))


@pytest.mark.parametrize("count", [1, 33, 3_000])
@pytest.mark.parametrize("seed", [0, 1])
def test_take_and_slice(device, seed, count):
    rows = random_rows(seed, count)
    batch, chosen = upload(device, rows), random.Random(seed).choices(range(count), k=count + 5)
    assert rows_of(device, batch) == rows
    assert rows_of(device, device.rows.take(batch, positions(device, chosen))) == [
        rows[i] for i in chosen
    ]
    assert rows_of(device, device.rows.take(batch, positions(device, []))) == []
    assert (
        rows_of(device, device.rows.slice(batch, count // 3, count // 2 + 1))
        == rows[count // 3 : count // 2 + 1]
    )


@pytest.mark.parametrize("peer_access", [True, False])
def test_join_reads_peers_where_they_lie_and_others_once_fetched(opened, kind, peer_access):
    (own, other), rows = opened(kind, peer_access=peer_access).devices, random_rows(1, 400)
    with other.working(None):
        remote = other.rows.slice(upload(other, rows), 101, 300)
        other.synchronize()
    with own.working(None):
        if not peer_access:
            with pytest.raises(OwnershipError):
                own.rows.join([remote])
            remote = own.rows.fetch(remote)
        local = upload(own, rows)
        pieces = [own.rows.slice(local, 5, 6), remote, own.rows.slice(local, 9, 9), local]
        assert rows_of(own, own.rows.join(pieces)) == rows[5:6] + rows[101:300] + rows


def test_join_spells_out_a_lane_of_zeros(device):
    batches = [Batch(2, [None]), Batch(1, [fixed([b"ab"])]), Batch(1, [None])]
    joined = device.rows.join([device.rows.upload(batch) for batch in batches])
    assert rows_of(device, joined) == [(b"\0\0",), (b"\0\0",), (b"ab",), (b"\0\0",)]


def test_another_devices_rows_are_refused(opened, kind):
    own, other = opened(kind).devices
    with other.working(None):
        batch = upload(other, random_rows(0, 9))
    with own.working(None):
        for step in (
            own.rows.fingerprint,
            own.rows.download,
            lambda b: own.rows.take(b, positions(own, [0])),
        ):
            with pytest.raises(OwnershipError):
                step(batch)


def test_bytes_between(device):
    data = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz", np.uint8)
    found = device.rows.bytes_between(
        device.from_host(data), np.array([20, 3, 3]), np.array([26, 3, 14])
    )
    assert found.tobytes() == b"uvwxyzdefghijklmn"


@pytest.mark.parametrize("is_reversed", [False, True])
def test_cut_makes_even_blocks_and_sets_long_rows_apart(device, is_reversed):
    rows = random_rows(1, 2_000)
    order = positions(device, range(len(rows))[::-1]) if is_reversed else None
    borders, sizes = device.rows.cut(upload(device, rows), order, 5_000, 10)
    each = [sum(map(len, row[:-1])) + 8 for row in rows][:: -1 if is_reversed else 1]
    assert sizes.tolist() == offsets_of(np.array(each))[borders].tolist()
    assert (borders[0], *borders[-2:]) == (0, 1_999, 2_000)
    assert (np.diff(sizes)[np.diff(borders) > 1] < 10_000).all()
    assert borders.size < 200


def test_a_fingerprint_ignores_order_and_grouping(device):
    rows = random_rows(1, 500)
    batch, order = upload(device, rows), random.Random(0).sample(range(500), 500)
    whole, shuffled = (
        device.rows.fingerprint(batch),
        device.rows.fingerprint(batch, positions(device, order)),
    )
    assert shuffled == device.rows.fingerprint(upload(device, [rows[i] for i in order]))
    parts = [
        device.rows.fingerprint(upload(device, own))
        for own in (rows[:1], rows[1:6], rows[6:499], rows[499:])
    ]
    assert whole == (sum(part.total for part in parts) % 2**64, parts[0].total, parts[-1].total)
    assert whole.total == shuffled.total
    spelt = batch.with_lanes(
        500, [*batch.lanes[:-1], Lane(device.from_host(np.zeros(2_000, "u1")), 4)]
    )
    assert device.rows.fingerprint(spelt) == whole


def test_a_fingerprint_sees_any_change_to_a_row(device):
    first, second = (
        [bytes(range(1, width + 1)) for width in (*WIDTHS, 150)] + [bytes(4)] for _ in range(2)
    )
    second = [bytes(byte + 100 for byte in value) for value in second]
    variants = [[first, second]]
    for lane, value in enumerate(first[:-1]):
        changes = [
            value[:at] + bytes([value[at] ^ 128]) + value[at + 1 :]
            for at in range(0, len(value), 7)
        ]
        changes += [value[8:] + value[:8], value[::-1]] if len(value) > 8 else []
        changes += [value + b"\0", value[:-1]] if len(value) == 150 else []
        variants += [[[*first[:lane], change, *first[lane + 1 :]], second] for change in changes]
        variants.append(
            [[*a[:lane], b[lane], *a[lane + 1 :]] for a, b in ((first, second), (second, first))]
        )
    found = {device.rows.fingerprint(upload(device, rows)).total for rows in variants}
    assert len(found) == len(variants)


NAT = -(2**63)
POOLS = {
    "<f8": [0.0, -0.0, 1.5, -2.0, float("inf"), float("-inf"), float("nan"), -float("nan")],
    ">f4": [0.0, -0.0, 3.0, -1.0, float("nan")],
    "<M8[s]": [NAT, NAT + 1, -1, 0, 2**63 - 1],
    ">i2": [-(2**15), -1, 0, 256, 1],
    "<u8": [0, 1, 2**63, 2**64 - 1],
}
STRINGS = [
    b"",
    b"\0",
    b"\t",
    b"a",
    b"a\0",
    b"a" * 8,
    b"a" * 9,
    b"a" * 40 + b"\xff",
    b"a" * 40 + b"b",
]


def keyed(device, seed, count=300):
    """A batch by a number that is not aligned and by a line, and how two of its rows compare."""
    rng, dtype = random.Random(seed), np.dtype(list(POOLS)[seed % len(POOLS)])
    numbers = rng.choices(list(POOLS.values())[seed % len(POOLS)], k=count)
    strings = rng.choices(STRINGS, k=count)
    descending, missing_first, strings_descend = (bool(seed >> bit & 1) for bit in range(3))
    bits = np.array(numbers, "i8" if dtype.kind == "M" else dtype)
    lanes = [
        fixed([b"x" + bits[i : i + 1].tobytes() for i in range(count)]),
        ragged([b"#" + own + b"\n" for own in strings]),
        None,
    ]
    fields = [
        NumberField(2, np.dtype("u1")),
        NumberField(0, dtype, descending, missing_first, offset=1),
        BytesField(1, strings_descend, offset=1, trim=1),
    ]

    def sign(a, b, is_reversed):
        return ((a > b) - (a < b)) * (-1 if is_reversed else 1)

    def compare(i, j):
        a, b = numbers[i], numbers[j]
        a_missing, b_missing = (own != own or (dtype.kind == "M" and own == NAT) for own in (a, b))
        order = (
            sign(a_missing, b_missing, missing_first)
            if a_missing or b_missing
            else sign(a, b, descending)
        )
        return order or sign(strings[i], strings[j], strings_descend)

    return device.rows.numbered(device.rows.upload(Batch(count, lanes, fields)), 1_000), compare


@pytest.mark.parametrize("seed", range(20))
def test_the_rounds_and_the_comparisons_agree_with_python(device, seed):
    batch, compare = keyed(device, seed)
    expected = sorted(range(batch.rows), key=cmp_to_key(compare))
    order = find_order(device, batch, sort_phase="runs")
    assert device.to_host(order).tolist() == expected

    in_order = device.rows.take(batch, order)
    firsts = [i for i, row in enumerate(expected) if not i or compare(expected[i - 1], row)]
    assert device.to_host(device.rows.firsts(in_order)).tolist() == firsts
    assert device.rows.audit_order(in_order) == (
        0,
        len(firsts),
        sum(1_000 + expected[i] for i in firsts),
    )
    assert device.rows.audit_order(batch).faults == sum(
        compare(i, i + 1) > 0 for i in range(batch.rows - 1)
    )
    backwards = device.rows.take(batch, positions(device, expected[::-1]))
    assert device.rows.audit_order(backwards).faults == batch.rows - 1

    for place in (0, 7, 150, 299):
        assert device.rows.count_up_to(batch, expected[place]) == place + 1
        chosen = device.rows.rows_up_to(batch, expected[place])
        assert device.to_host(chosen).tolist() == sorted(expected[: place + 1])


def test_bounds(device):
    batch = device.rows.upload(
        Batch(3, [fixed([struct.pack("<hI", *own) for own in ((-1, 9), (5, 2), (0, 7))])])
    )
    fields = [
        NumberField(0, np.dtype("i2")),
        NumberField(0, np.dtype("u4"), descending=True, offset=2),
    ]
    assert device.rows.bounds(batch, fields) == [(2**15 - 1, 2**15 + 5), (2**32 - 10, 2**32 - 3)]


@pytest.mark.parametrize("count", [1, 300])
def test_rows_are_labelled_by_their_ranks_in_a_sample(device, count):
    rng = np.random.default_rng(count)
    sample, rows = np.sort(rng.integers(500, size=count)), rng.integers(500, size=2_000)
    labels = rng.integers(2**16, size=count + 1, dtype=np.uint16)
    order = device.from_host(np.concatenate([sample, rows]).argsort(kind="stable"))
    labelled = device.to_host(device.rows.label_by_rank(order, labels))
    assert np.array_equal(labelled, labels[sample.searchsorted(rows, "right")])


@pytest.mark.parametrize(("axes", "bits"), [(2, 12), (3, 12), (5, 12), (7, 9), (8, 8)])
def test_places_on_the_hilbert_curve(device, axes, bits):
    points = np.random.default_rng(axes).integers(2**bits, size=(axes, 70_000), dtype=np.uint16)
    places = device.rows.hilbert_places([device.from_host(own) for own in points], bits)
    assert np.array_equal(device.to_host(places), hilbert_index(list(points), bits))
