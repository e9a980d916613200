"""A Delta table that is both the source and the destination is rewritten in one commit."""

import json
import random
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cutting_proxy import CuttingProxy, Fault
from delta_tables import MAPPED, PARTITION_VALUES, Table, with_days
from interfering import sort_and_meanwhile
from object_store import use_in_this_process
from processes import detail_of

from gpusort import GpusortError, InputError, OptionError
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.pipeline.places import sort_places
from gpusort.spec import parse_spec
from gpusort.storage.destinations import Destination
from gpusort.storage.place import Place
from gpusort.storage.sources import files_at

pytestmark = pytest.mark.usefixtures("own_s3_client")

OPTIONS = {"by": "id", "overwrite": True}


@pytest.fixture
def table(on_disk):
    return Table(on_disk)


@pytest.fixture
def anywhere(folder, s3):
    return with_days(Table(folder, s3))


@pytest.fixture
def rewrite(lone):
    def rewrite(table, group=lone, progress=None, **options):
        spec = parse_spec(OPTIONS | options)
        return sort_files([table.url], table.url, spec, group, progress=progress)

    return rewrite


def scattered(count, seed=0):
    rng = random.Random(seed)
    columns = {name: [rng.randrange(10**6) for _ in range(count)] for name in ("x", "y")}
    return {"id": range(count), "day": [own % 2 for own in range(count)], **columns}


def test_one_commit_swaps_each_partitions_files(anywhere, rewrite):
    before, version = anywhere.rows(), anywhere.open().version()
    fractions = []
    report = rewrite(anywhere, by="id:desc", progress=lambda _, done: fractions.append(done))
    adds, removals = anywhere.actions("add"), anywhere.actions("remove")
    ids = {add["partitionValues"]["day"]: anywhere.read_file(add)["id"].to_pylist() for add in adds}
    assert (ids, len(adds), len(removals)) == ({"0": [8, 6, 4, 2], "1": [5, 3, 1]}, 2, 4)
    assert all(add["path"].startswith(f"day={add['partitionValues']['day']}/") for add in adds)
    assert anywhere.read_file(adds[0]).column_names == ["id", "text"]
    assert not any(action["dataChange"] for action in adds + removals)
    assert anywhere.open().version() == version + 1
    assert anywhere.rows() == anywhere.rows(version) == before
    assert (len(anywhere.rows(1)), anywhere.strays()) == (8, set())

    assert report["input"]["rows"] == report["result_rows"] == 7
    assert report["result_bytes"] == sum(add["size"] for add in adds)
    assert sum(device["rows"] for device in report["metrics"]["devices"]) == 7
    assert (fractions, fractions[-1]) == (sorted(fractions), 1)


def test_files_have_part_bytes_and_rows_one_order_on_any_devices(table, rewrite, opened):
    table.append(scattered(24_000), partition_by="day")
    before, orders = table.rows(), []
    for devices, limits in (("cpu:1", Limits()), ("cpu:3", Limits.parse(None, "1MiB", None))):
        with opened(devices).within(limits):
            options = {"by": "x,id", "part_bytes": "64KiB", "device_count": 3, "baseline": True}
            metrics = rewrite(table, opened(devices), **options)["metrics"]
        adds = [add for add in table.actions("add") if add["partitionValues"] == {"day": "1"}]
        assert all(0.85 < add["size"] / 2**16 < 1.15 for add in adds[:-1])
        assert (len(adds) > 2, metrics["whole_job"]["baseline_seconds"] > 0) == (True, True)
        orders.append([own for add in adds for own in table.read_file(add)["id"].to_pylist()])
    assert orders[0] == orders[1] == sorted(range(1, 24_000, 2), key=lambda own: before[own]["x"])
    assert (table.rows(), table.strays()) == (before, set())


@pytest.mark.parametrize("settings", [None, MAPPED])
def test_clustering_lets_queries_on_each_column_skip(table, rewrite, settings):
    table.append(scattered(4096), partition_by="day", configuration=settings)
    before = table.rows()
    report = rewrite(table, by=None, cluster="x,day,y", part_rows=128)
    assert [key["column"] for key in report["input"]["keys"]] == ["x", "y"]
    bought = {own["column"]: own["after"] for own in report["metrics"]["clustering"]}
    for column in ("x", "y"):
        assert bought[column] < 0.5
        assert len(table.open().file_uris(file_pruning_predicate=f"{column} = 400000")) <= 16
    assert (len(table.actions("add")), table.rows()) == (32, before)


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"by": "day,1", "descending": True}, [3, 2, 1]),
        ({"by": "id:desc", "per": "x", "partition_by": "day"}, [3, 2, 1]),
        ({"by": None, "cluster": "day,x"}, [3, 2, 1]),
        ({"by": None}, [1, 2, 3]),
    ],
)
def test_keys_are_the_tables_columns_less_its_partitions(table, rewrite, options, ids):
    rows = {"day": [0, 0, 0], "id": [1, 3, 2], "x": [9, 4, 4]}
    rewrite(table.append(rows, partition_by="day", configuration=MAPPED), **options)
    assert table.read_file(table.actions("add")[0])[0].to_pylist() == ids


def test_partition_values_of_every_type_stay(table, rewrite):
    table.append({**PARTITION_VALUES, "id": [1, 2, 3]}, partition_by=list(PARTITION_VALUES))
    before = table.rows()
    rewrite(table)
    assert (len(table.actions("remove")), table.rows()) == (3, before)


def test_an_empty_partition_value_does_not_become_null(table, rewrite):
    before = table.append({"id": [2, 1], "text": ["", "a"]}, partition_by="text").rows()
    rewrite(table)
    assert table.rows() == before
    table.append({"id": [3], "text": pa.nulls(1, pa.string())})
    with pytest.raises(InputError, match="both nulls and empty strings"):
        rewrite(table)


def test_a_local_time_keeps_its_spelling(table, rewrite):
    table.append({"id": [1], "time": PARTITION_VALUES["time"][:1]}, partition_by="time")
    (add,), values = table.actions("add"), {"time": "2026-01-15 01:02:03"}
    table.commit({"add": add | {"partitionValues": values}})
    rewrite(table)
    assert table.actions("add")[0]["partitionValues"] == values


@pytest.mark.parametrize("mode", ["name", "id"])
def test_mapped_columns_keep_their_physical_names_and_ids(table, rewrite, mode):
    rows = {"id": [1, 2], "day": [0, 0], "user": [{"age": 9, "tags": [{"f": 1}]}, {"age": 3}]}
    table.append(rows, partition_by="day", configuration={"delta.columnMapping.mode": mode})
    before, old = table.rows(), table.actions("add")[0]
    report = rewrite(table, by="user.age")
    (new,) = table.actions("add")
    written = table.read_file(new)
    assert written.to_pylist() == table.read_file(old).to_pylist()[::-1]
    assert written.schema[1].type[0].metadata[b"PARQUET:field_id"] == b"4"
    assert new["partitionValues"] == old["partitionValues"]
    assert json.loads(new["stats"])["maxValues"] == json.loads(old["stats"])["maxValues"]
    assert (table.rows(), report["input"]["keys"][0]["column"]) == (before, "user.age")


def test_files_of_an_older_schema_are_filled_up(table, rewrite):
    table.append({"id": [2], "day": [0]}, partition_by="day")
    table.append({"id": [1], "day": [1], "new": ["a"]}, schema_mode="merge")
    before = table.rows()
    rewrite(table, by="new")
    assert (len(table.actions("add")), table.rows()) == (2, before)


def test_a_change_feed_sees_nothing_and_an_append_only_table_allows_it(table, rewrite):
    settings = {"delta.enableChangeDataFeed": "true", "delta.appendOnly": "true"}
    rewrite(table.append({"id": [2, 1]}, configuration=settings))
    assert table.open().version() == 1
    assert table.open().load_cdf(starting_version=1).read_all().num_rows == 0


def test_an_empty_table_is_left_as_it_is(table, rewrite):
    table.append({"id": [1]}).open().delete()
    assert (rewrite(table)["result_rows"], table.open().version(), table.strays()) == (0, 1, set())


def test_new_files_are_as_private_as_the_old(table, rewrite):
    Path(table.url, table.append({"id": [1]}).actions("add")[0]["path"]).chmod(0o600)
    rewrite(table)
    assert Path(table.url, table.actions("add")[0]["path"]).stat().st_mode & 0o777 == 0o600


def test_a_concurrent_append_survives(anywhere, lone):
    def append():
        anywhere.append({"id": [9], "day": [1], "text": ["late"]})

    sort_and_meanwhile(lone, [anywhere.url], anywhere.url, "store", append, **OPTIONS)
    assert (anywhere.ids(), len(anywhere.open().file_uris())) == ([1, 2, 3, 4, 5, 6, 8, 9], 3)


@pytest.mark.parametrize(
    ("rival", "ids"),
    [
        (lambda log: log.delete("id = 4"), [1, 2, 3, 5, 6, 8]),
        (lambda log: log.optimize.compact(), [1, 2, 3, 4, 5, 6, 8]),
        (lambda log: log.alter.set_table_description("new"), [1, 2, 3, 4, 5, 6, 8]),
    ],
    ids=["delete", "compaction", "metadata"],
)
def test_a_concurrent_change_wins_and_our_files_go(anywhere, lone, rival, ids):
    url = anywhere.url
    with pytest.raises(InputError, match="changed by a concurrent writer"):
        sort_and_meanwhile(lone, [url], url, "store", lambda: rival(anywhere.open()), **OPTIONS)
    assert (anywhere.ids(), anywhere.strays()) == (ids, set())


def test_a_claim_that_is_denied_takes_the_new_files_back(anywhere, lone):
    def claim(_):
        assert sum(own.endswith(".parquet") for own in anywhere.strays()) == 2
        raise TimeoutError

    spec, sources = parse_spec(OPTIONS), files_at(Place.of(anywhere.url), anywhere.url)
    with pytest.raises(TimeoutError):
        sort_places(sources, Destination.own(anywhere.url, spec, sources), spec, lone, claim=claim)
    assert (anywhere.open().version(), anywhere.strays()) == (2, set())


def test_a_table_that_was_replaced_gets_no_commit(in_s3, s3, lone):
    table = Table(in_s3, s3).append({"id": [1]})

    def replace():
        s3.files.rm(table.url, recursive=True)
        table.append({"id": [2]})

    with pytest.raises(InputError, match="it was replaced"):
        sort_and_meanwhile(lone, [table.url], table.url, "store", replace, **OPTIONS)
    assert (table.ids(), table.strays()) == ([2], set())


@pytest.mark.parametrize(
    "options",
    [
        {"unique": True},
        {"limit": 5},
        {"columns": "id"},
        {"output": "indices"},
        {"output": "check"},
        {"output_format": "csv"},
        {"partition_by": "text"},
        {"delimiter": ";"},
        {"overwrite": False},
    ],
    ids=str,
)
def test_an_option_that_would_change_the_table_is_refused_by_name(table, rewrite, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        rewrite(table.append({"id": [1], "text": ["a"]}), **options)
    assert table.open().version() == 0


def test_other_rows_cannot_join_it(table, lone, tmp_path):
    pq.write_table(pa.table({"id": [2]}), other := tmp_path / "other.parquet")
    url = table.append({"id": [1]}).url
    for sources in ([url, other], [other, url], [url, url]):
        with pytest.raises(OptionError, match="only source"):
            sort_files(sources, url, parse_spec(OPTIONS), lone)


@pytest.mark.parametrize("feature", ["inCommitTimestamp", "identityColumns", "notYetInvented"])
def test_a_writer_feature_that_it_cannot_keep_is_refused_by_name(table, rewrite, feature):
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}
    table.append({"id": [1]}).commit({"protocol": protocol})
    with pytest.raises(InputError, match=feature):
        rewrite(table)


def test_a_variant_is_refused(table, rewrite):
    table.append({"id": [1]})
    features = {"readerFeatures": ["variantType"], "writerFeatures": ["variantType"]}
    table.commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    variant = {"name": "v", "type": "variant", "nullable": True, "metadata": {}}
    table.change_columns(lambda fields: fields.append(variant))
    with pytest.raises(InputError, match="type variant"):
        rewrite(table)


def test_a_path_whose_removal_would_not_match_is_refused(table, rewrite):
    (add,) = table.append({"id": [1]}).actions("add")
    Path(table.url, "é.parquet").hardlink_to(Path(table.url, add["path"]))
    table.commit({"add": add | {"path": "é.parquet"}})
    with pytest.raises(InputError, match="cannot remove"):
        rewrite(table)


def test_a_service_rewrites_it(lake, anywhere):
    options = {"source": anywhere.url, "destination": anywhere.url, "by": "text"}
    before = anywhere.rows()
    assert "overwrite" in detail_of(lake.post("/sort", params=options), 409)
    options["overwrite"] = True
    assert "unique" in detail_of(lake.post("/sort", params=options | {"unique": True}), 422)
    within = options | {"destination": f"{anywhere.url}/new/out.parquet"}
    assert "Delta table" in detail_of(lake.post("/sort", params=within), 422)
    job = lake.run(None, **options)
    assert (job["error"], job["result"]["rows"]) == (None, 7)
    assert (anywhere.rows(), len(anywhere.open().file_uris())) == (before, 2)


@pytest.fixture
def proxy(s3, monkeypatch):
    """Between the library in this process and the server."""
    with closing(CuttingProxy(int(s3.endpoint.rpartition(":")[2]))) as proxy:
        use_in_this_process(monkeypatch, proxy.url)
        yield proxy


def answer(status, body=""):
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"{head}\r\n\r\n{body}".encode()


def test_a_store_that_ignores_conditions_is_refused(in_s3, s3, proxy, rewrite):
    table = Table(in_s3, s3).append({"id": [1]})
    proxy.faults = [Fault(rb"PUT \S+\.probe", canned_answer=answer("200 OK")) for _ in range(2)]
    with pytest.raises(InputError, match="no safe commit"):
        rewrite(table)
    assert (table.open().version(), table.strays()) == (0, set())


def test_a_commit_whose_answer_is_lost_keeps_its_files(in_s3, s3, proxy, rewrite):
    table = Table(in_s3, s3).append({"id": [2, 1]})
    proxy.faults = [Fault(rb"PUT \S+/_delta_log/", down=0)]
    rewrite(table)
    assert (proxy.faults, table.open().version(), table.ids()) == ([], 1, [1, 2])


def test_a_commit_that_the_store_denies_is_no_conflict(in_s3, s3, proxy, rewrite):
    table = Table(in_s3, s3).append({"id": [2, 1]})
    denial = answer("403 Forbidden", "<Error><Code>Expired</Code><Token>private</Token></Error>")
    proxy.faults = [Fault(rb"PUT \S+/_delta_log/", canned_answer=denial)]
    with pytest.raises(GpusortError, match=r"Cannot commit.* Expired\. Its rows"):
        rewrite(table)
    assert (table.open().version(), table.ids()) == (0, [1, 2])
