"""Lines that fit a template take a quicker way, which a late line of another kind must undo."""

import json
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from texts import Sorter

ROWS = 60


@pytest.fixture(
    params=[
        ("cpu:2", "arrow"),
        ("simulated:2", "parquet"),
        *(pytest.param(("cuda:0", own), marks=pytest.mark.gpu) for own in ("arrow", "parquet")),
    ],
    ids="-".join,
)
def converted(request, opened, tmp_path):
    devices, result = request.param
    sort = Sorter(opened(devices), tmp_path)
    sort.block_bytes = 300

    def converted(suffix, lines, **options):
        options |= {"by": "k:desc", "output_format": result, "row_group_rows": 7}
        data = pa.BufferReader(sort(suffix, "\n".join(lines).encode(), **options))
        return pq.read_table(data) if result == "parquet" else pa.ipc.open_file(data).read_all()

    return converted


@pytest.mark.parametrize(
    ("usual", "late", "values"),
    [
        ("7", "-8", (7, -8)),
        ("7", "1" * 16, (7, int("1" * 16))),
        ("7", "0.5", (7.0, 0.5)),
        ("7", "07", ("7", "07")),
        ("7", "NA", (7, None)),
        ("", "7", (None, 7)),
        ("0.5", "0.1234567890123456789", ("0.5", "0.1234567890123456789")),
        ("0.30000000000000004", "1", (0.1 + 0.2, 1.0)),
        ("2024-02-29", "2023-02-29", ("2024-02-29", "2023-02-29")),
        ("2024-02-29", "9999-12-31", (date(2024, 2, 29), date.max)),
        ("2024-03-01", "2024-03-01 09:30", (datetime(2024, 3, 1), datetime(2024, 3, 1, 9, 30))),
        ("1 Mar 2024", "", (date(2024, 3, 1), None)),
        ('"a ""b"""', "", ('a "b"', None)),
        ('"a ""b"""', '"c\nd"', ('a "b"', "c\nd")),
    ],
)
def test_a_late_cell_counts(converted, usual, late, values):
    cells = [late if row == ROWS - 9 else usual for row in range(ROWS)]
    table = converted("csv", ["k,v,w", *(f"{k},{v},x" for k, v in enumerate(cells))])
    expected = [values[row == ROWS - 9] for row in reversed(range(ROWS))]
    assert table["v"].combine_chunks() == pa.array(expected)
    assert table["k"].to_pylist() == list(reversed(range(ROWS)))


@pytest.mark.parametrize("columns", [None, "1,0"])
@pytest.mark.parametrize(
    ("usual", "late"),
    [
        ({"v": "é\n"}, {"v": None}),
        ({"v": False}, {"v": True}),
        ({"v": 7}, {"v": 0.5}),
        ({"v": None}, {"v": True}),
        ({"v": 7}, {"w": "new"}),
        ({"v": None}, {"v": [1]}),
    ],
)
def test_a_late_member_counts(converted, usual, late, columns):
    records = [{"k": row} | (late if row == ROWS - 9 else usual) for row in range(ROWS)]
    options = {"columns": columns} if columns else {}
    table = converted("jsonl", map(json.dumps, records), **options)
    expected = pa.Table.from_struct_array(pa.array(records[::-1]))
    assert table == (expected.select([1, 0]) if columns else expected)
