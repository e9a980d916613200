"""Fixed records, and .npy files whose elements are not plain numbers."""

import gzip

import numpy as np
import pytest
from processes import from_npy, to_npy
from sorting import DTYPES, random_bits, stable_order

from gpusort import OptionError

PEOPLE = np.array(
    [
        ("Zoë", 1.5, "2024-01-02", [1, 2]),
        ("al", np.nan, "NaT", [3, 4]),
        ("Bo", -0.0, "2023", [5, 6]),
    ],
    [("näme€", "U5"), ("score", ">f4"), ("day", "M8[D]"), ("pair", "i1", 2)],
)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("size", "offset", "key_size"), [(100, 0, 10), (7, 6, 1), (40, 3, 37)])
def test_records(sort_on_each, size, offset, key_size, descending):
    block = np.random.default_rng(size).choice(np.uint8([0, 0, 0, 0, 128, 255]), (300, size))
    records = [row.tobytes() for row in block]
    expected = sorted(records, key=lambda row: row[offset:][:key_size], reverse=descending)
    layout = {"record_size": size, "key_offset": offset, "key_size": key_size}
    parts = b"".join(records[:99]), b"", b"".join(records[99:])
    assert sort_on_each("bin", *parts, descending=descending, **layout) == b"".join(expected)


def test_records_are_unpacked_only_if_their_name_says_so(sort):
    packed, layout = gzip.compress(b"bbaa"), {"record_size": 1, "key_size": 1}
    assert sort("bin.gz", packed, unique=True, **layout) == b"ab"
    assert sort("bin", packed, **layout) == bytes(sorted(packed))


def test_records_that_do_not_fit(sort):
    assert sort("bin", b"", format="records") == b""
    assert "record_size" in sort.refusal("bin", bytes(150), format="records")
    assert "key_size" in sort.refusal("bin", b"", record_size=8, error=OptionError)


@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("dtype", ["i1", ">f8", "?", "U2", "S3", "m8[s]"])
def test_rows_of_a_matrix(sort_on_each, dtype, layout):
    matrix = np.random.default_rng(0).integers(-2, 2, (60, 3)).astype(dtype, order=layout)
    assert sort_on_each("npy", to_npy(matrix)) == to_npy(
        np.ascontiguousarray(matrix[np.lexsort(matrix.T[::-1])])
    )
    order = np.lexsort([matrix[:, 0], matrix[:, 2]])
    assert sort_on_each.order("npy", to_npy(matrix), by="2,0") == order.tolist()


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_number_within_each_row(sort, dtype, align, descending):
    rows = np.zeros(999, np.dtype([("tag", "S3"), ("key", dtype), ("rest", "u1")], align=align))
    rows["key"] = random_bits(dtype, rows.size)
    if rows["key"].dtype.kind in "fmM":
        rows["key"][::7] = "nan" if rows["key"].dtype.kind == "f" else "nat"
        rows["key"][1::7] = 0
    for by in ("key", "tag,key"):
        order = sort.order("npy", to_npy(rows), by=by, descending=descending)
        assert order == stable_order(rows["key"], descending).tolist()


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize(
    ("by", "order"),
    [
        ("näme€", [2, 0, 1]),
        ("0:nocase", [1, 2, 0]),
        ("score:desc", [0, 2, 1]),
        ("DAY:nulls-first", [1, 2, 0]),
    ],
)
def test_structured(sort, by, order):
    result = from_npy(sort("npy", to_npy(PEOPLE), by=by))
    assert (result.dtype, result.tobytes()) == (PEOPLE.dtype, PEOPLE[order].tobytes())


@pytest.mark.parametrize("dtype", ["<U9", ">U9"])
def test_strings(sort, dtype):
    words = ["", "a", "a\0b", "ab", "f10", "f2", "é", "éa", "\ud800", "\uffff", "😀"]
    data = to_npy(np.array(words[::-1], dtype))
    assert sort("npy", data) == to_npy(np.array(words, dtype))
    assert from_npy(sort("npy", data, by="0:natural")).tolist()[4:6] == ["f2", "f10"]


def test_unique_and_limit_on_a_flat_array(sort):
    data = to_npy([np.nan, 0.0, 2.0, -0.0, -np.nan, 2.0])
    assert sort.order("npy", data, unique=True) == [1, 2, 0]
    assert sort.order("npy", data, by="0:nulls-first:desc", limit=3) == [0, 4, 2]
    assert sort("bin", bytes([3, 1, 3]), dtype="u1", unique=True) == bytes([1, 3])


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((0, 3), "f4"), ((3, 0), "f4"), ((0, 0), "i1"), (0, "U3"), (0, "S3"), (0, "i4,U2,f8")],
)
def test_empty_arrays(sort, shape, dtype):
    data = to_npy(np.zeros(shape, dtype))
    assert sort("npy", data) == data


@pytest.mark.parametrize(
    ("array", "by", "word"),
    [
        (np.zeros(2, [("a", "i1", 2)]), "a", "cannot be a key"),
        (np.zeros(2, "c8"), None, "cannot be a key"),
        (np.zeros((2, 2)), "2", "no column '2'"),
        (np.zeros((2, 2)), "0:nocase", "for strings"),
        (np.zeros((2, 2, 2)), None, "shape"),
        (np.uint32([2**31]).view("U1"), None, "Unicode"),
    ],
)
def test_refusals(sort, array, by, word):
    assert word in sort.refusal("npy", to_npy(array), by=by)
