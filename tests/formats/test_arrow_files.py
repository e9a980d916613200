"""The Arrow files that Polars writes, and the dictionaries of Arrow results."""

import polars as pl
import pyarrow as pa
import pytest

from gpusort import CapacityError, InputError, sort_file
from gpusort.formats import compression
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

LEVELS = ["low", "medium", "high", "never"]
FRAME = pl.DataFrame(
    {
        "k": pl.Series(["high", "low", None, "medium"], dtype=pl.Enum(LEVELS)),
        "view": ["long enough not to be inline", None, "", "a"],
        "tags": pl.Series([["a"], None, ["b", "c"], []], dtype=pl.List(pl.Categorical)),
        "box": [{"x": 1, "nothing": None}, None, {"x": None}, {"x": 2}],
    }
)


@pytest.mark.parametrize(
    "write",
    [
        FRAME.write_ipc,
        lambda path: FRAME.write_ipc(path, compression="lz4", compat_level=pl.CompatLevel.oldest()),
        lambda path: FRAME.lazy().sink_ipc(path, compression="zstd", record_batch_size=2),
    ],
    ids=["plain", "oldest", "streamed"],
)
def test_files_of_polars(tmp_path, write):
    write(source := tmp_path / "in.arrow")
    sort_file(source, out := tmp_path / "out.arrow", by="k", devices="cpu:2")
    result = pl.read_ipc(out)
    assert result.schema == FRAME.schema
    assert result.equals(FRAME.sort("k", nulls_last=True))


def test_a_type_that_cannot_be_read_is_no_damage(tmp_path):
    pl.DataFrame({"k": pl.Series([2**100], dtype=pl.Int128)}).write_ipc(source := tmp_path / "in")
    with pytest.raises(InputError, match=r"cannot read .*more than 64 bits") as raised:
        sort_file(source, tmp_path / "out", devices="cpu")
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize("codec", [None, "zstd"])
@pytest.mark.parametrize("is_file", [True, False], ids=["file", "stream"])
def test_a_part_has_only_the_dictionary_values_that_it_uses(tmp_path, is_file, codec):
    users = [None if row < 10 or row == 30 else f"user {row // 2}" for row in range(60)]
    level = pa.DictionaryArray.from_arrays(pa.array([1] * 60, pa.int8()), LEVELS, ordered=True)
    coded = pa.array(users).dictionary_encode()
    lists = pa.ListArray.from_arrays(range(61), coded[::-1])
    table = pa.table({"k": range(60, 0, -1), "level": level, "user": coded, "lists": lists})
    new, read = (
        (pa.ipc.new_file, pa.ipc.open_file) if is_file else (pa.ipc.new_stream, pa.ipc.open_stream)
    )
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with new(source := tmp_path / "in", table.schema, options=options) as writer:
        writer.write_table(table)

    sort_file(
        source, out := tmp_path / "out", by="k", part_rows=25, row_group_rows=10, devices="cpu:2"
    )
    paths = sorted(out.iterdir())
    parts = [read(path).read_all() for path in paths]
    assert [len(batch) for batch in parts[0].to_batches()] == [10, 10, 5]
    assert pa.concat_tables(parts).to_pylist() == table.to_pylist()[::-1]
    for part, path in zip(parts, paths, strict=True):
        part.validate(full=True)
        assert (pl.read_ipc if is_file else pl.read_ipc_stream)(path).to_dicts() == part.to_pylist()
        assert part["level"].chunk(0).dictionary.to_pylist() == LEVELS
        for column in (part["user"].combine_chunks(), part["lists"].combine_chunks().values):
            assert sorted(column.dictionary.to_pylist()) == sorted(
                set(column.drop_null().to_pylist())
            )

    sort_file(out, again := tmp_path / "again", by="k", limit=1, devices="cpu")
    assert read(again).read_all()["user"].chunk(0).dictionary.to_pylist() == [users[-1]]


def write_stream(path, table, codec, mode="wb"):
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with path.open(mode) as file, pa.ipc.new_stream(file, table.schema, options=options) as writer:
        writer.write_table(table)
    return path


@pytest.mark.parametrize("is_coded", [False, True])
def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch, is_coded):
    """Also where that lies in a dictionary, and after a batch that is not compressed."""
    monkeypatch.setattr(compression, "ALWAYS_UNPACKED", 2**19)
    for text, codec, mode in (("a", None, "wb"), ("a" * 2**22, "zstd", "ab")):
        values = pa.array([text]).dictionary_encode() if is_coded else pa.array([text])
        source = write_stream(tmp_path / "in.arrows", pa.table({"k": values}), codec, mode)
    with pytest.raises(CapacityError, match="over 500 times its size"):
        sort_file(source, tmp_path / "out", devices="cpu")


def test_files_beyond_the_memory_share_their_copies(opened, tmp_path):
    tables = [pa.table({"k": range(first, 60_003, 4)}) for first in range(4)]
    sources = [
        write_stream(tmp_path / f"{number}.arrows", table, [None, "lz4"][number % 2])
        for number, table in enumerate(tables)
    ]
    with (group := opened("cpu:1")).within(Limits(2**19, None, tmp_path)):
        sort_files(sources, out := tmp_path / "out.arrows", parse_spec({}), group)
    assert pa.ipc.open_stream(out.read_bytes()).read_all()["k"].to_pylist() == list(range(60_003))
