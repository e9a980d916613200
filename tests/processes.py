"""Real gpusort processes for tests, and a client for them."""

import contextlib
import fcntl
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
import redis

ROOT = Path(__file__).parents[1]
GPUSORT = (sys.executable, "-m", "gpusort_app")
SABOTAGE = {
    "PYTHONPATH": os.pathsep.join(
        map(str, [ROOT / "tests/service/saboteur", *filter(None, sys.path)])
    )
}
NAMED_KEYS = np.random.default_rng(0).permutation(1_000)


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(probe, seconds=60):
    """The first true value of `probe`. A server that is not up yet counts as false."""
    give_up, pause = time.monotonic() + seconds, 0.03
    while True:
        with contextlib.suppress(httpx.TransportError, redis.ConnectionError):
            if found := probe():
                return found
        assert time.monotonic() < give_up, f"still false after {seconds} s"
        time.sleep(pause)
        pause = min(0.1, 1.03 * pause)  # a long wait leaves the cores to other tests


def to_npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def from_npy(data):
    return np.load(io.BytesIO(data))


def detail_of(answer, status):
    """The message of an answer, which must be a well-formed problem with this status."""
    assert answer.status_code == status, answer.text
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert answer.json()["status"] == status
    return answer.json()["detail"]


def environment(**changes):
    """Ours, without the developer's own settings."""
    kept = {
        name: own for name, own in os.environ.items() if not name.startswith(("GPUSORT_", "AWS_"))
    }
    kept["AWS_EC2_METADATA_DISABLED"] = "true"  # no test asks a cloud for credentials
    return kept | {name: str(value) for name, value in changes.items()}


def gpusort(*words, **variables):
    command = [*GPUSORT, *map(str, words)]
    return subprocess.run(command, capture_output=True, env=environment(**variables), timeout=120)


class Service(httpx.Client):
    def __init__(self, process, port, data_dir):
        # It speaks plain HTTP, so it need not take the time to load certificates.
        url = f"http://127.0.0.1:{port}"
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=False)
        self.process = process
        self.data_dir = data_dir

    def wait_for(self, route):
        eventually(lambda: self.process.poll() is not None or self.get(route).is_success)
        assert self.process.poll() is None, "the service ended"
        return self

    def submit(self, data, **options):
        answer = self.post("/sort", content=data, params=options)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def job(self, job_id, wait=0):
        return self.get(f"/jobs/{job_id}", headers={"Prefer": f"wait={wait}"}).json()

    def run(self, data, **options):
        return self.job(self.submit(data, **options), wait=50)

    def sort(self, values, **options):
        answer = self.post("/sort", content=to_npy(values), params={"download": True, **options})
        assert answer.status_code == 200, answer.text
        return from_npy(answer.content).tolist()

    def submit_named(self, name):
        """A small job, for whose name the saboteur has a fate."""
        files = {"file": (f"{name}.npy", to_npy(NAMED_KEYS))}
        return self.post("/sort?device_count=2", files=files).raise_for_status().json()["id"]

    def rightly_sorted(self, job_id):
        job = self.job(job_id, wait=55)
        assert job["status"] == "succeeded", (job["status"], job["error"])
        assert self.get(job["result"]["url"]).content == to_npy(np.sort(NAMED_KEYS))
        return job

    def worker_of(self, job_id):
        return next(worker for worker in self.workers() if worker["job"] == job_id)

    def files(self):
        folders = (self.data_dir / name for name in ("jobs", "uploads"))
        walked = (own for folder in folders for own in os.walk(folder))
        return [Path(parent, name) for parent, _, names in walked for name in names]

    def workers(self):
        return self.get("/workers").json()["workers"]

    def job_folders(self):
        return {
            own.name for name in ("jobs", "uploads") for own in (self.data_dir / name).iterdir()
        }

    @contextlib.contextmanager
    def stalled_jobs(self, *datasets):
        """Jobs that stay running until the block ends.

        A lease on each input makes the worker's `open` wait, as slow storage would.
        """
        pids = [worker["pid"] for worker in self.workers()]
        with contextlib.ExitStack() as leases:
            leases.callback(
                signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, signal.SIG_IGN)
            )
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            job_ids = [self.submit(data) for data in datasets]
            for job_id in job_ids:
                file = leases.enter_context((self.data_dir / "jobs" / job_id / "input-0").open())
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            for pid in pids:
                os.kill(pid, signal.SIGCONT)
            eventually(lambda: all(self.job(job_id)["status"] == "running" for job_id in job_ids))
            yield job_ids


class Processes(contextlib.ExitStack):
    """Stops what it has started, last first."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.data_dir = folder / "data"

    def start(self, *command, **variables):
        words = [str(word) for word in command]
        process = subprocess.Popen(words, env=environment(**variables), cwd=self.folder)
        self.callback(_stop, process)
        return process

    def serve(self, *flags, until="/readyz", command=GPUSORT, **variables):
        port = unused_port()
        flags = ("--port", port, "--data-dir", self.data_dir, *flags)
        return self.client(self.start(*command, "serve", *flags, **variables), port).wait_for(until)

    def api_only(self, *flags, **variables):
        return self.serve("--workers", 0, *flags, until="/healthz", **variables)

    def worker(self, *flags, **variables):
        own = "--devices", "cpu:2", "--data-dir", self.data_dir
        return self.start(*GPUSORT, "worker", *own, *flags, **variables)

    def client(self, process, port):
        return self.enter_context(Service(process, port, self.data_dir))

    def redis(self, port, *flags):
        process = self.start(program("redis-server"), *flags, "--bind", "127.0.0.1", "--port", port)
        with redis.Redis("127.0.0.1", port, retry=None) as client:
            eventually(client.ping)
        return process

    def own_redis(self):
        """The URL of one that keeps nothing."""
        self.redis(port := unused_port(), "--save", "")
        return f"redis://127.0.0.1:{port}"


class Stack:
    """An API and a Redis of the test's own, with workers added on request."""

    def __init__(self, processes):
        self._processes = processes
        self._port = unused_port()
        self.redis_url = f"redis://127.0.0.1:{self._port}"
        self.start_redis()
        self.api = processes.api_only("--redis-url", self.redis_url)

    def start_redis(self):
        durable = "--appendonly", "yes", "--appendfsync", "always"
        self.redis_process = self._processes.redis(self._port, *durable)

    def add_worker(self, *flags, data_dir=None, **variables):
        shared = "--redis-url", self.redis_url, "--data-dir", data_dir or self.api.data_dir
        return self._processes.worker(*shared, *flags, **variables)


def _stop(process):
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(20)
    process.kill()
    process.wait()
