import json
import random

import pytest


def test_lines_compare_as_bytes_and_none_is_blank(sort):
    assert sort("txt", b"b\n\n10\n\xff\nB\n9\na\0\na") == b"\n10\n9\nB\na\na\0\nb\n\xff\n"
    assert sort("txt", "\ufeffb\r\na") == "\ufeffa\r\nb\r\n"


def test_lines_take_modifiers(sort):
    assert sort("txt", "10\n\n9\n", by="0:number") == "9\n10\n\n"
    assert sort("txt", "f10\nF2\nf1\n", by="0:natural:nocase") == "f1\nF2\nf10\n"
    assert "'0'" in sort.refusal("txt", "a\n", by="1")


def test_several_inputs_keep_one_top(sort):
    assert sort("txt", "", "z\nb", "z\na\n", header=True) == "z\na\nb\n"
    assert sort("jsonl", "", "#\n2\n", "#\n1\n", skip_rows=1) == "#\n1\n2\n"
    assert sort("json", "[]", "[3, 1]\n", "", "\ufeff[\n2\n]") == "[1, 2, 3]\n"


@pytest.mark.parametrize(
    "values",
    [
        [-1, 2.5, 10, 2**64, 2**64 + 1, None],
        ["", "10", "9", "NA", "null", None],
        ["\0", "\n", '"', "\\", "é", "\uffff", "😀"],
        [False, True, None],
        [[1, "b"], [2, "a"], [2, "b"], [2], []],
        [{"a": 1, "b": 2}, {"b": 1, "a": 2}, {"a": None, "b": 0}, {}],
        [{}],
    ],
)
def test_json_values(sort, values):
    assert json.loads(sort("json", json.dumps(values[::-1]))) == values


def test_names_are_unescaped_and_the_last_of_two_counts(sort):
    assert sort.order("jsonl", '{"\\u00e9":2}\n{"é":3,"é":1}\n', by="é") == [1, 0]


def test_a_name_in_another_case_is_the_same_key_only_if_no_record_has_it_exactly(sort):
    assert sort.order("jsonl", '{"K":2}\n{"K":1}\n', by="k") == [1, 0]
    assert sort.order("jsonl", '{"K":1}\n{"k":2}\n', by="k") == [1, 0]


def test_escapes_compare_as_what_they_stand_for(sort):
    rng, letters = random.Random(0), 'a"\\/\b\f\n\r\t\0u\x7f\x80\u07ff\u0800\ud83d\ude00\U0010ffff'
    lines = [json.dumps("".join(rng.choices(letters, k=rng.randrange(4)))) for _ in range(999)]
    order = sorted(range(999), key=lambda row: json.loads(lines[row]))
    assert sort.order("jsonl", "\n".join(lines)) == order


def test_escapes_among_windows_1252(sort):
    assert sort.order("jsonl", b'"\xe9\\n"\n"\xe9\\t"\n"\xe8"\n') == [2, 1, 0]


def test_strings_are_read_as_the_key_says(sort):
    assert sort.order("jsonl", '"10"\n9\n"N/A"\n', by="0:number") == [1, 0, 2]
    assert sort.order("jsonl", '"1 Feb 2024"\n"2 Jan 2024"\n', by="0:date") == [1, 0]


def test_an_array_keeps_its_layout(sort):
    def pretty(*keys):
        return json.dumps([{"k": key} for key in keys], indent=2) + "\n"

    assert sort("json", pretty(3, 1, 2), by="k") == pretty(1, 2, 3)
    assert sort("json", pretty(3, 1, 2), by="k", limit=1) == pretty(1)
    assert json.loads(sort("json", pretty(3, 1, 2), by="k", limit=0)) == []


@pytest.mark.parametrize(
    ("suffix", "text", "words"),
    [
        ("jsonl", '{"k":1}\n{"k":}\n', ["line 2", "invalid JSON", "Correct"]),
        ("jsonl", '{"k":1}\n{"k":"x}\n', ["line 2", "not closed"]),
        ("jsonl", '{"k":1}\n{"k":01}\n', ["line 2", "01"]),
        ("jsonl", '{"k":1}\n{"k":[1]}\n', ["line 2", "nested"]),
        ("jsonl", '{"k":1}\n{"k":2}\n{"k":"3"}\n', ["line 3", "by=k:number"]),
        ("jsonl", '{"kk":1}\n', ["no column 'k'", "'kk'"]),
        ("json", '[\n{"k":1},\n{"k" 2}\n]', ["line 3", "invalid JSON"]),
        ("json", '[\n{"k":1},\n]', ["line 3", "comma"]),
        ("json", '[\n{"k":1},\n{"k":2', ["line 3", "invalid JSON", "whole"]),
        ("json", '[\n{"k":"x},\n{"k":"y"},\n{"k":"z"}\n]', ["line 2", "invalid JSON"]),
        ("json", '[\n{"k":1,\n{"k":2},\n{"k":3}\n]', ["line 3", "invalid JSON"]),
        ("json", '[{"k":1}]\n[{"k":2}]\n', ["line 2", "format=jsonl"]),
        ("json", '{"k":1}\n{"k":2}\n', ["line 1", "format=jsonl"]),
    ],
)
def test_refusals(sort, suffix, text, words):
    message = sort.refusal(suffix, text, by="k")
    assert all(word in message for word in [f"'a.{suffix}'", *words]), message


def test_a_json_number_keeps_its_point_among_decimal_commas(sort):
    assert sort.order("json", '["2,5", 1.500, "1,25"]', by="0:number", decimal=",") == [2, 1, 0]
    assert "not a number" in sort.refusal("json", '["2,5", 1.500]', by="0:number")


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize(("records", "by"), [([{"k": 1}, {"k": 2}], "k"), ([[1], [2]], "0")])
def test_an_array_that_is_called_json_lines(sort, indent, records, by):
    given, expected = (json.dumps(own, indent=indent) + "\n" for own in (records[::-1], records))
    assert sort("jsonl", given, by=by) == expected


def test_lines_that_are_arrays_stay_records(sort):
    assert sort("jsonl", "[[2], 2]\n[[3], 1]\n", by="1") == "[[3], 1]\n[[2], 2]\n"
    assert sort("jsonl", "[2, 1]\n", "[1, 3]\n") == "[1, 3]\n[2, 1]\n"
    assert sort("jsonl", '[2, "a"]\n') == '[2, "a"]\n'
    assert sort("jsonl", "[3, 1, 2]\n", by="0") == "[3, 1, 2]\n"
    assert "format=json" in sort.refusal("jsonl", "[3, 1, 2]\n")
