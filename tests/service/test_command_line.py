import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from processes import from_npy, gpusort

from gpusort.spec import SortSpec


@pytest.fixture
def keys(tmp_path):
    np.save(tmp_path / "keys.npy", [3, 1, 2])
    return tmp_path / "keys.npy"


def modules_loaded_by(code):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(outcome.stdout.decode().splitlines()[-1].split())


def test_help_loads_nothing_heavy():
    loaded = modules_loaded_by("from gpusort_app.cli import main; main(['--help'])")
    assert not loaded & {"numpy", "pydantic", "fastapi", "redis", "rich", "httpx"}


def test_a_worker_loads_arrow_only_once_it_has_chosen_its_allocator():
    assert "pyarrow" not in modules_loaded_by("import gpusort_worker.lifecycle")


def test_a_worker_does_without_pandas(service):
    libraries = Path(f"/proc/{service.workers()[0]['pid']}/maps").read_text()
    assert "/pyarrow/" in libraries
    assert "/pandas/" not in libraries


def test_a_small_csv_is_sorted_on_the_cpu_and_loads_only_what_it_needs(tmp_path):
    (source := tmp_path / "in.csv").write_text("item,price\nnut,10\nbolt,9.5\n")
    words = ["sort", str(source), "-o", str(source), "--by", "price"]
    loaded = modules_loaded_by(f"sys.argv[1:] = {words}; import gpusort_app.__main__ as m; m.run()")
    assert source.read_text() == "item,price\nbolt,9.5\nnut,10\n"
    assert not loaded & {
        "cupy",
        "pandas",
        "pyarrow.parquet",
        "pydantic_settings",
        "botocore",
        "rich",
    }


def test_help_answers_within_300_ms():
    def seconds():
        began = time.monotonic()
        assert b"Sort files" in gpusort("--help").stdout
        return time.monotonic() - began

    assert any(seconds() < 0.3 for _ in range(20))  # other tests may be taking the cores


def test_the_client_loads_no_device_code():
    loaded = modules_loaded_by("import gpusort; gpusort.Client")
    assert "httpx" in loaded
    assert not loaded & {"cuda.bindings", "cupy", "gpusort.devices", "redis"}


def test_serve_loads_no_device_code():
    loaded = modules_loaded_by("import gpusort_app.cli.serve, gpusort_app.serve.supervisor")
    assert not loaded & {"cupy", "gpusort.devices", "gpusort_worker"}


def test_every_job_option_is_a_flag():
    text = gpusort("sort", "--help").stdout.decode()
    assert all(f"--{name.replace('_', '-')}" in text for name in SortSpec.model_fields)


def test_sort(keys, tmp_path):
    flags = ("--descending", "--devices", "cpu:2", "--device-count", "2", "--baseline", "--json")
    outcome = gpusort("sort", keys, keys, "-o", tmp_path / "out.npy", *flags)
    assert (outcome.returncode, outcome.stderr) == (0, b"")
    assert np.load(tmp_path / "out.npy").tolist() == [3, 3, 2, 2, 1, 1]
    assert json.loads(outcome.stdout)["scaling_basis"] == "measured"


def test_sort_to_standard_output(keys):
    outcome = gpusort("sort", keys, "-o", "-", "--output", "indices", "--devices", "cpu")
    assert from_npy(outcome.stdout).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--dtype", "int33"], 2, "int33"),
        (["--dtype", "datetime64[s]", "--format", "npy"], 2, "dtype"),
        (["--devices", "cuda:99"], 1, "GPU"),
        (["-", "-"], 2, "only once"),
        (["--api-key", "k"], 2, "Add --server"),
        (["--server", "ftp://127.0.0.1"], 2, "not one for HTTP"),
        (["--server", "ftp://127.0.0.1", "--devices", "cpu"], 2, "its own devices"),
        (["missing.npy", "--devices", "cpu"], 1, "missing.npy"),
    ],
)
def test_sort_fails_in_one_line_and_writes_nothing(keys, tmp_path, words, status, cause):
    outcome = gpusort("sort", keys, *words, "-o", tmp_path / "out.npy")
    (message,) = outcome.stderr.decode().splitlines()
    assert outcome.returncode == status
    assert cause in message
    assert list(tmp_path.iterdir()) == [keys]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_sort_that_is_stopped_leaves_nothing(keys, tmp_path, stop):
    stopped_midway = f"""if True:
        import signal, sys
        from gpusort.pipeline import places
        from gpusort_app.cli import main

        signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
        stop = lambda *_: signal.raise_signal({stop.value})
        sort = places.sort_places
        places.sort_places = lambda *given, **named: sort(*given, **named | dict(progress=stop))
        sys.exit(main())
    """
    words = ["sort", keys, "-o", tmp_path / "out.npy", "--devices", "cpu:1"]
    outcome = subprocess.run([sys.executable, "-c", stopped_midway, *words], capture_output=True)
    assert (outcome.returncode, outcome.stderr) == (128 + stop, b"")
    assert list(tmp_path.iterdir()) == [keys]


def test_devices():
    _, *rows = gpusort("devices", "--devices", "cpu:3").stdout.decode().splitlines()
    assert [row.split()[1] for row in rows if "GiB" in row] == ["cpu#0", "cpu#1", "cpu#2"]


def test_a_worker_needs_a_redis():
    outcome = gpusort("worker")
    assert outcome.returncode == 2
    assert b"--redis-url (or GPUSORT_REDIS_URL) is required" in outcome.stderr
