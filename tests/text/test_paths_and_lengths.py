"""Keys within JSON's objects, and the modifier `length`, in text and in arrays."""

import json
import random

import numpy as np
import pytest

from gpusort import InputError, OptionError, sort_file


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def random_value(rng, depth):
    if depth == 0:
        return rng.choice(
            [None, "x" * rng.randrange(4), "é\n", [], [[1, 2], {"b": 0, "c": 1}, ","]]
        )
    if rng.random() < 0.2:
        return rng.choice([None, 7, [{"b": "x"}]])
    return {name: random_value(rng, depth - 1) for name in rng.sample("abc", rng.randrange(1, 4))}


def length_at(record, path):
    for name in path.split("."):
        record = record.get(name) if isinstance(record, dict) else None
    if record is None:
        return np.inf
    return len(record.encode() if isinstance(record, str) else record)


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
def test_lengths_at_paths_in_random_records(sort, suffix):
    rng = random.Random(5)
    records = [{"a": random_value(rng, 2), "b": random_value(rng, 2)} for _ in range(60)]
    text = lines(*records) if suffix == "jsonl" else json.dumps(records, indent=1)
    keys = [(length_at(own, "a.b.c"), length_at(own, "b.a.a")) for own in records]
    sort.block_bytes = 2000
    found = sort.order(suffix, text, by="a.b.c:length,B.a.A:length")
    assert found == sorted(range(len(records)), key=keys.__getitem__)


def test_a_path_has_the_type_of_its_values(sort):
    text = lines({"u": {"n": 10, "a.b": "y"}}, {"u": None}, {"u": {"n": 9, "a": {"b": "z"}}})
    assert sort.order("jsonl", text, by="u.n") == [2, 0, 1]
    assert sort.types == ["number"]
    assert sort.order("jsonl", text, by="u.a.b:desc:nulls-first") == [1, 2, 0]
    assert "Did you mean 'u.n'" in sort.refusal("jsonl", text, by="u.nn")
    assert "line 3: '{' in column 'u.a'" in sort.refusal("jsonl", text, by="u.a:length")


def test_of_two_members_with_one_name_the_last_counts(sort):
    text = '{"u":{"n":1},"u":{}}\n{"u":{"n":1,"n":3}}\n{"u":{"n":2}}\n'
    assert sort.order("jsonl", text, by="u.n") == [2, 1, 0]


@pytest.mark.parametrize("name", ["u.n", r"u\u002en"])
def test_a_column_comes_before_a_path_wherever_it_lies(sort, name):
    sort.block_bytes = 30
    text = lines(*({"u": {"n": -row}} for row in range(12))) + f'{{"{name}": 5}}\n'
    assert sort.order("jsonl", text, by="u.n") == [12, *range(12)]


def test_lengths_of_cells_and_lines(sort):
    cells = ["z", '""', "10", "é", "abc"]  # the second is one quote
    assert sort.column(cells[::-1], "k:length,k:text") == ['""', "z", "10", "é", "abc"]
    assert sort("txt", "bb\nccc\n\naa\n", by="0:length:desc") == "ccc\nbb\naa\n\n"
    assert sort("txt", "bb\nccc\naa\n", by="0:length", unique=True) == "bb\nccc\n"


@pytest.mark.parametrize("dtype", ["U4", "S4"])
def test_lengths_in_an_array(tmp_path, dtype):
    source, out, strings = tmp_path / "in.npy", tmp_path / "out.npy", ["aaa", "é", "z", ""]
    np.save(source, np.array([own if dtype == "U4" else own.encode() for own in strings], dtype))
    sort_file(source, out, by="0:length", output="indices", devices="cpu")
    assert np.load(out).tolist() == [3, 2, 1, 0]


def test_what_has_no_length(tmp_path):
    np.save(source := tmp_path / "in.npy", np.arange(3))
    with pytest.raises(InputError, match="length is for strings and lists"):
        sort_file(source, tmp_path / "out", by="0:length", devices="cpu")
    with pytest.raises(OptionError, match="length and nocase contradict"):
        sort_file(source, tmp_path / "out", by="0:length:nocase", devices="cpu")
