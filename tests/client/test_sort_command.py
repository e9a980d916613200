"""`gpusort sort` in pipes and on terminals, here and through a service."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import threading
import time
from subprocess import PIPE

import pytest
from cutting_proxy import CuttingProxy, Fault
from processes import GPUSORT, environment, eventually, gpusort

SORTED = b"item,price\nbolt,9.5\nnut,10\n"


@pytest.fixture(params=["here", "there"])
def where(request):
    if request.param == "here":
        return "--devices", "cpu:2"
    return "--server", request.getfixturevalue("service").base_url


@pytest.fixture
def start(tmp_path):
    """Its temporary files go to tmp_path, where the tests see any that are left."""
    with contextlib.ExitStack() as started:

        def start(*words, stdout=PIPE, stderr=PIPE, **variables):
            process = subprocess.Popen(
                [*GPUSORT, *map(str, words)],
                stdin=PIPE,
                stdout=stdout,
                stderr=stderr,
                env=environment(TMPDIR=tmp_path, TERM="xterm", **variables),
                # A test run in the background would pass on that it ignores Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            started.enter_context(process)
            started.callback(process.kill)
            return process

        yield start


def on_a_terminal(start, *words):
    screen, terminal = pty.openpty()
    process, shown = start(*words, stdout=terminal, stderr=terminal), b""
    os.close(terminal)
    with os.fdopen(screen, "rb", 0) as file, contextlib.suppress(OSError):  # EIO is its end
        while data := file.read(4096):
            shown += data
    return process.wait(), shown.decode()


def test_a_pipe_gets_the_result_and_nothing_else(start, where, stock):
    process = start("sort", "--by", "price", *where, FORCE_COLOR=1)
    assert process.communicate(stock.read_bytes()) == (SORTED, b"")
    assert (process.returncode, list(stock.parent.iterdir())) == (0, [stock])


def test_a_pipe_without_keys_is_lines(start, where):
    process = start("sort", "-ru", *where)
    assert process.communicate(b"b,1\nc\na\nc") == (b"c\nb,1\na\n", b"")


def test_a_named_pipe_and_metrics_beside_the_result(start, where, stock, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    process = start("sort", pipe, "-o", "-", "--json", "--device-count", 2, *where)
    pipe.write_bytes(stock.read_bytes())
    result, metrics = process.communicate()
    assert (result, json.loads(metrics)["device_count"]) == (SORTED, 2)


def test_a_terminal_gets_bars_and_then_one_line(start, where, stock):
    status, shown = on_a_terminal(start, "sort", stock, "-o", stock, *where)
    bars, _, left = shown.rpartition("\x1b[2K")  # which erases a line
    assert (status, stock.read_bytes()) == (0, SORTED)
    steps = ["upload", "sort", "download"] if "--server" in where else ["sort"]
    assert all(word in bars for word in [*steps, "━", "%"])
    whole_job = r"[\d,]+ rows/s, [\d.]+ k?B/s, bound by \w+, devices \d+% busy"
    assert re.match(rf"Sorted 2 rows in .* on cpu#0: {whole_job}\. While sorting: .*B/s", left)
    assert left.count("\n") == 1


def test_a_terminal_gets_no_binary(start, stock):
    status, shown = on_a_terminal(start, "sort", stock, "-o", "-", "--output", "indices")
    assert (status, shown[:30]) == (2, "gpusort: The result is binary.")


def test_bad_data_fails_alike(start, where, stock):
    process = start("sort", "-", "-o", "-", "--by", "cost", *where)
    result, message = process.communicate(stock.read_bytes())
    assert (process.returncode, result, message.count(b"\n")) == (1, b"", 1)
    assert message.startswith(b"gpusort: 'standard input' has no column 'cost'.")


@pytest.mark.parametrize("words", [["-o", "-"], ["-o", "{}", "--json"], ["--help"]])
def test_a_closed_pipe_ends_it_quietly(start, stock, words):
    reader, writer = os.pipe()
    os.close(reader)
    words = [word.format(stock) for word in words]
    process = start("sort", stock, "--devices", "cpu:1", *words, stdout=writer, PYTHONUNBUFFERED="")
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 141)
    assert list(stock.parent.iterdir()) == [stock]


def test_the_flags_key_wins_over_the_variables(idle_service, stock):
    flags = "--server", idle_service.base_url, "--api-key", "wrong"
    outcome = gpusort("sort", stock, "-o", stock, *flags, GPUSORT_API_KEY="k")
    assert (outcome.returncode, outcome.stderr.count(b"\n")) == (1, 1)
    assert b"key" in outcome.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_job(start, idle_service, idle_client, stock, stop):
    with contextlib.closing(CuttingProxy(idle_service.base_url.port)) as proxy:
        process = start("sort", stock, "-o", "-", "--server", proxy.url, GPUSORT_API_KEY="k")
        eventually(lambda: any(head.startswith("GET /jobs/") for head in proxy.heads))
        process.send_signal(stop)
        assert (process.communicate(), process.returncode) == ((b"", b""), 128 + stop)
    assert [job["status"] for job in idle_client.list()] == ["canceled"]
    assert list(stock.parent.iterdir()) == [stock]


def test_ctrl_c_cancels_a_job_whose_id_is_still_on_its_way(start, idle_service, idle_client, stock):
    fault = Fault(b"POST /sort", held_until=threading.Event())
    with contextlib.closing(CuttingProxy(idle_service.base_url.port)) as proxy:
        proxy.faults = [fault]
        process = start("sort", stock, "-o", "-", "--server", proxy.url, "--api-key", "k")
        assert fault.answered.wait(60)
        process.send_signal(signal.SIGINT)
        time.sleep(0.3)  # for the signal to arrive first
        fault.held_until.set()
        assert (process.communicate(), process.returncode) == ((b"", b""), 130)
    assert [job["status"] for job in idle_client.list()] == ["canceled"]
