"""What `gpusort sort` shares with Unix's sort. The command runs in this process."""

import json
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from gpusort_app.cli import main


@pytest.fixture(params=["here", "there"])
def run(request, service, capfd, tmp_path, monkeypatch):
    """Gives the exit code, the standard output and the standard error."""
    monkeypatch.chdir(tmp_path)
    where = ["--devices", "cpu:1"]
    if request.param == "there":
        where = ["--server", str(service.base_url)]
    handlers = {stop: signal.getsignal(stop) for stop in (signal.SIGTERM, signal.SIGHUP)}
    yield lambda *words: (main(["sort", *map(str, words), *where]), *capfd.readouterr())
    for stop, handler in handlers.items():
        signal.signal(stop, handler)


@pytest.mark.parametrize(
    ("files", "result"),
    [
        ({"names": "b\na\0z\n"}, "a\0z\nb\n"),
        ({"names": ""}, ""),
        ({"app.log.1": "b\n", "app.log": "a\n"}, "a\nb\n"),
        ({"stock.csv": "item\nnut\nbolt\n"}, "item\nbolt\nnut\n"),
    ],
)
def test_only_an_unknown_format_is_lines(run, tmp_path, files, result):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert run(*files) == (0, result, "")


@pytest.mark.parametrize("words", [["keys.bin"], ["names", "stock.csv"], ["names", "--quote=none"]])
def test_what_is_plainly_not_lines_needs_its_format(run, tmp_path, stock, words):
    for name in ("keys.bin", "names"):
        (tmp_path / name).write_text("b\na\n")
    code, result, message = run(*words)
    assert (code > 0, result) == (True, "")
    assert "Cannot tell the format" in message


@pytest.mark.parametrize(("flags", "code", "row"), [(["-c"], 1, 1), (["--check", "-r"], 0, None)])
def test_a_check_prints_its_answer_and_exits_with_it(run, stock, flags, code, row):
    exit_code, answer, message = run(stock, "--by", "price", *flags)
    assert (exit_code, json.loads(answer), message) == (code, {"sorted": not code, "row": row}, "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["stock.csv", "--by", "cost"], "no column 'cost'"),
        (["missing.csv"], "missing.csv"),
        (["stock.csv", "-o", "stock.csv"], "writes no file"),
        (["stock.csv", "--output", "indices"], "contradict"),
    ],
)
def test_an_error_in_a_check_is_not_taken_for_disorder(run, stock, words, cause):
    before = stock.read_bytes()
    code, answer, message = run("--check", *words)
    assert (code, answer, stock.read_bytes()) == (2, "", before)
    assert cause in message


def test_what_an_upload_would_lose_is_sorted_only_here(request, run, tmp_path):
    write_deltalake(tmp_path / "table", rows := pa.table({"id": [2, 1], "day": [7, 7]}))
    pq.write_to_dataset(rows, tmp_path / "days", ["day"])
    outcomes = run("table", "-o", "table", "--overwrite"), run("days", "-o", "days.parquet")
    if request.node.callspec.id == "here":
        assert outcomes == ((0, "", ""),) * 2
        assert DeltaTable("table").version() == 1
    else:
        assert all(code == 2 and "--source" in message for code, _, message in outcomes)


def test_parts_are_not_downloaded(request, run, stock):
    code, _, message = run(stock, "-o", "parts", "--partition-by", "price")
    is_here = request.node.callspec.id == "here"
    assert (code, "--destination" in message) == ((0, False) if is_here else (2, True))
