"""How often a text is read, and that reading it less often changes nothing."""

import random
from pathlib import Path

import pytest
from texts import Sorter

ROWS = 6_000
ROOMY, TIGHT = 2**27, 2**21  # of a device's memory


def bytes_read():
    """By all of this process's system calls so far."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.fixture(params=["cpu:1", "cpu:3", pytest.param("cuda:0/3", marks=pytest.mark.gpu)])
def sort(request, opened, tmp_path):
    sort = Sorter(opened(request.param), tmp_path)
    sort.device_bytes = TIGHT
    return sort


def table(keys):
    return "k,remark\n" + "".join(f"{key},{'x' * 100}\n" for key in keys)


@pytest.mark.parametrize(("device_bytes", "passes"), [(ROOMY, 1), (2**24, 2)])
def test_a_text_that_fits_is_read_once_and_a_larger_one_twice(sort_on_one, device_bytes, passes):
    sort, keys = sort_on_one, random.Random(0).sample(range(10**6), 12_000)
    text = "k,remark\n" + "".join(f'{key},"{"x" * 800}"\n' for key in keys)
    sort.device_bytes = device_bytes
    sort.order("csv", text[: text.index("\n", 9_000)], by="k")  # which loads the code
    before = bytes_read()
    order = sort.order("csv", text, by="k")
    assert int((bytes_read() - before) / len(text)) == passes
    assert [keys[row] for row in order] == sorted(keys)


@pytest.mark.parametrize(
    ("usual", "late", "place"),
    [
        ("{}", "NA", ROWS),
        ("{}", "7.5", 8),
        ("{}.5", "7.25", 7),
        ("{}", "1e1", 11),
        ("{:04}-01-01", "0007-01-01 10:00", 8),
        ("01/02/{:04}", "01/13/0007", 8),
    ],
)
def test_a_late_cell_corrects_the_guess_at_a_keys_type(sort_on_one, usual, late, place):
    sort_on_one.device_bytes = TIGHT
    keys = [usual.format(number) for number in range(ROWS)]
    expected = table([*keys[:place], late, *keys[place:]])
    assert sort_on_one("csv", table([*keys[::-1], late]), by="k") == expected


def test_numbers_at_the_top_of_a_column_of_text(sort):
    keys = [*map(str, range(ROWS // 3)), *(f"w{number}" for number in range(ROWS // 2))]
    assert sort("csv", table(keys), by="k") == table(sorted(keys))


def test_words_at_the_top_of_a_column_of_numbers(sort):
    keys = [*["word"] * (ROWS // 3), *range(ROWS // 2)]
    assert "line 2: 'word' in column 'k' is not a number" in sort.refusal(
        "csv", table(keys), by="k"
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json"])
def test_files_that_share_one_upload(sort, suffix):
    sort.device_bytes, sort.block_bytes = ROOMY, 20
    columns = [[5, 12, 3], [], [11], [1, 10, 7, 2]]
    if suffix == "csv":
        texts = ["k,n" + "".join(f'\n{key},"a\nb"' for key in own) for own in columns]
    else:
        lines = [[f'{{"k": {key}}}' for key in own] for own in columns]
        texts = [f"[{', '.join(own)}]" if suffix == "json" else "\n".join(own) for own in lines]
    texts[2] += "\n"
    assert sort.order(suffix, *texts, by="k") == [4, 7, 2, 0, 6, 5, 3, 1]
