"""A text is cut between its records, and its keys and columns get one type for the whole job."""

import gzip
import json

import pyarrow.parquet as pq
import pytest
from shared_sorting import sort_shared

from gpusort.formats.portion import NotShareableError


@pytest.fixture
def column(tmp_path):
    def column(cells):
        (path := tmp_path / "in.csv").write_text(
            "key,row\n" + "".join(f"{cell},{row}\n" for row, cell in enumerate(cells))
        )
        return [path]

    return column


@pytest.mark.parametrize(
    ("cells", "kind", "splits"),
    [
        ([*range(900), *(f"{own}.25" for own in range(-50, 50))], "number", 1),
        ([*range(200), *["word"] * 800], "text", 2),
        ([*[""] * 900, *range(100, 0, -1)], "number", 2),
        ([*["01/02/2024", "02/01/2024"] * 500, "12/31/2023"], "date", 2),
        ([*["2024-03-01"] * 900, "2024-02-29T12:00:00.5"], "date", 1),
    ],
    ids=["late fractions", "early numbers", "early nulls", "a late day", "a late time"],
)
def test_a_key_has_the_type_of_its_whole_column(like_one_worker, column, cells, kind, splits):
    shared = like_one_worker(column(cells), by="key")
    assert (shared.report["input"]["keys"][0]["type"], shared.splits) == (kind, splits)


def test_so_has_a_converted_column(like_one_worker, column, tmp_path):
    like_one_worker(column([*range(999), "0.5"]), by="row:desc", output_format="parquet")
    schemas = [pq.read_schema(part) for part in (tmp_path / "together").iterdir()]
    assert {str(schema.field("key").type) for schema in schemas} == {"double"}


@pytest.mark.parametrize("options", [{}, {"columns": "late,id"}], ids=str)
def test_a_member_that_comes_late_is_a_column_of_all_parts(like_one_worker, tmp_path, options):
    records = [{"id": -number} for number in range(999)] + [{"id": 5, "late": {"a": [1.5]}}]
    (source := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    like_one_worker([source], by="id", output_format="parquet", **options)


def test_cuts_avoid_the_lines_of_a_quoted_cell(like_one_worker, column):
    cells = [f'"{number % 7}\n' + "x,1\n" * 30 + 'a ""b"" \\"' for number in range(300)]
    like_one_worker(column(cells), by="key")


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 2}], ids=str)
def test_cuts_avoid_the_commas_within_elements(like_one_worker, tmp_path, layout):
    records = [
        {"id": number % 11, "items": [{"id": own, "text": '"},{"id":['} for own in range(9)]}
        for number in range(300)
    ]
    (source := tmp_path / "in.json").write_text(json.dumps(records, **layout))
    like_one_worker([source], by="id")


def test_files_of_all_kinds_make_one_text(like_one_worker, tmp_path):
    def text(rows):
        return "name;price\r\n" + "\r\n".join(f"größe {own % 13};{own},5" for own in range(rows))

    sizes = [0, 5, 900, 0, 40, 700, 1]
    sources = [tmp_path / f"{number}.csv{'.gz' * (number % 2)}" for number in range(len(sizes))]
    for path, rows in zip(sources, sizes, strict=True):
        data = text(rows).encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    like_one_worker(sources, by="name,price:desc")

    for path, rows in zip(sources, sizes, strict=True):
        path.write_bytes(text(rows).encode("utf-16"))
    like_one_worker(sources, by="name,price:desc", encoding="utf-16")


@pytest.mark.parametrize(
    ("cells", "options", "reason"),
    [
        ([f"${own}.50" for own in range(999)], {}, "only the whole column 'key' can tell"),
        ([*range(999), '"open'], {}, "could not be read by itself"),
        ([f'"a \\"{own}\\", b"' for own in range(999)], {}, "how to read its quotes"),
        (range(999), {"unique": True, "limit": 3}, "both unique and limit"),
        (range(999), {"output": "indices"}, "output=indices"),
        (range(999), {"baseline": True}, "the option baseline"),
        ([], {}, "no rows"),
    ],
)
def test_what_needs_one_worker_says_why(opened, column, tmp_path, cells, options, reason):
    places = column(cells), tmp_path / "out", tmp_path / "tasks"
    with pytest.raises(NotShareableError, match=reason):
        sort_shared(opened("cpu:1"), *places, by="key", part_rows=100, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_a_wrong_cut_is_found_out(lone, tmp_path, suffix):
    """The bytes near it look just like many short records."""
    texts = {
        "csv": 'key,cell\n1,"' + "2,x\n" * 2**21 + '"\n0,y\n',
        "json": '[{"key":1},{"key":2},{"key":3,"cell":[' + '{"key":2},' * 2**20 + "0]}]",
    }
    (source := tmp_path / f"in.{suffix}").write_text(texts[suffix])
    with pytest.raises(NotShareableError, match="could not be read by itself"):
        sort_shared(lone, source, tmp_path / "out", tmp_path / "tasks", by="key", part_rows=100)
