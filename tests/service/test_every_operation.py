"""The Nth file, Redis or device operation of a job fails, for every N.

The API and the worker run in this process, so that their operations can be counted.
"""

import errno
import gc
import itertools
import os
import sys
from contextlib import suppress
from datetime import timedelta

import numpy as np
import psutil
import pytest
import redis
from fastapi.testclient import TestClient
from processes import to_npy

from gpusort.devices import Buffer, open_devices
from gpusort.devices.rows import RowPrimitives
from gpusort.devices.text import TextPrimitives
from gpusort.jobs import housekeeping, store
from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.data_dir import FolderDataDir
from gpusort.jobs.recovery import STILL_LOOKS
from gpusort.jobs.settings import ServeSettings
from gpusort.words import warm_up
from gpusort_app.http.app import create_app
from gpusort_worker import tasks
from gpusort_worker.crew import crew_of
from gpusort_worker.job_files import JobFiles
from gpusort_worker.rq_worker import SortWorker
from gpusort_worker.stop_signal import StopSignal
from gpusort_worker.teamwork import Teamwork

KEYS = np.random.default_rng(0).permutation(99)
JOBS = {
    "a.npy": (to_npy(KEYS), to_npy(np.sort(KEYS))),
    "a.csv": (b"k,v\n10,a\n9,b\n10,\n", b"k,v\n9,b\n10,a\n10,\n"),
}
FILE_EVENTS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.listdir", "os.scandir"}
FILE_CALLS = ["fsync", "pwrite", "preadv", "posix_fallocate"]
DEVICE_CALLS = ["allocate", "fill", "download", "fetch", "survey", "encode", "sort", "words_at"]
DEVICE_CALLS += ["rank", "merge", "decode", "synchronize", "launch", "send", "receive"]
# The steps that each kind of device has its own code for. The others are made of these.
ROW_CALLS = sorted(RowPrimitives.__abstractmethods__)
TEXT_CALLS = sorted(TextPrimitives.__abstractmethods__)

audited = []  # an audit hook cannot be removed, so there is one, and it calls these
sys.addaudithook(lambda event, arguments: [hook(event, arguments) for hook in audited])


class Fault:
    """Makes the Nth of the operations that it is attached to fail."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._left, self.has_struck = monkeypatch, iter(()), False

    def arm(self, number):
        self._left, self.has_struck = itertools.count(number, -1), False

    def disarm(self):
        self._left = iter(())

    def strike(self, error):
        if next(self._left, None) == 0:
            self.has_struck = True
            raise error()

    def before(self, owner, name, error):
        call = getattr(owner, name)

        def failing(*arguments, **options):
            self.strike(error)
            return call(*arguments, **options)

        self._monkeypatch.setattr(owner, name, failing)

    def on_files(self, rig):
        def full():
            return OSError(errno.ENOSPC, "No space left on device")

        def on_event(event, arguments):
            is_ours = event in FILE_EVENTS and rig.data_dir.root.url in str(arguments[0])
            if is_ours or event in ("mmap.__new__", "os.truncate"):
                self.strike(full)

        audited.append(on_event)
        for name in FILE_CALLS:
            self.before(os, name, full)

    def on_redis(self, _):
        """Before a command is sent, and after it was carried out."""
        connection, read = redis.connection.AbstractConnection, redis.Redis.parse_response

        def losing_the_answer(client, own, *arguments, **options):
            answer = read(client, own, *arguments, **options)
            self.strike(lambda: own.disconnect() or redis.ConnectionError())
            return answer

        self.before(connection, "send_packed_command", redis.ConnectionError)
        self._monkeypatch.setattr(redis.Redis, "parse_response", losing_the_answer)

    def on_devices(self, rig):
        errors, kind = itertools.cycle([MemoryError, RuntimeError, RuntimeError]), type(rig.device)
        for owner, names in (
            (kind, [name for name in DEVICE_CALLS if hasattr(kind, name)]),
            (type(rig.device.rows), ROW_CALLS),
            (type(rig.device.text), TEXT_CALLS),
        ):
            for name in names:
                self.before(owner, name, lambda: next(errors)())


class Rig:
    def __init__(self, processes, group):
        url, self.data_dir = processes.own_redis(), FolderDataDir(processes.data_dir)
        app = create_app(ServeSettings.load(), url, self.data_dir)
        self.client = TestClient(app, raise_server_exceptions=False)
        self.backend, self.device = app.state.backend, group.devices[0]
        self.redis = self.backend.store.queue.connection
        files = JobFiles(self.data_dir, self.backend.allowed)
        teamwork = Teamwork("worker", crew_of(group), files, group)
        self.runner = tasks.JobRunner(
            "worker", self.backend.store, files, teamwork, group, 60, StopSignal(), pytest.fail
        )
        tasks.current_runner.set(self.runner)

    def submit(self, name):
        options = {"device_count": 2} | ({"by": "k"} if name.endswith("csv") else {})
        files, headers = {"file": (name, JOBS[name][0])}, {"Idempotency-Key": "key"}
        return self.client.post("/sort", params=options, files=files, headers=headers)

    def work(self):
        with suppress(*REDIS_AWAY):
            SortWorker(self.runner, self.backend.pairing).work(burst=True, logging_level="CRITICAL")

    def settle(self):
        """What the API's threads and an idle worker do in time."""
        for _ in range(STILL_LOOKS + 1):
            self.backend.recovery.look()
        self.work()
        self.backend.housekeeping.sweep()

    def files(self):
        found = (*self.data_dir.jobs.rglob("*"), *self.data_dir.uploads.rglob("*"))
        return sorted(path.name for path in found)


@pytest.fixture
def rig(request, processes, monkeypatch):
    for module in (store, housekeeping):
        monkeypatch.setattr(module, "REVIEW_DELAY", timedelta(0))
    monkeypatch.setattr(tasks.log, "disabled", True)  # pytest would keep each error's frames
    monkeypatch.setattr(tasks, "BEAT_SECONDS", 0)
    monkeypatch.setattr(SortWorker, "_install_signal_handlers", lambda _: None)
    monkeypatch.setattr(SortWorker, "max_connection_wait_time", 0)
    with open_devices(getattr(request, "param", "cpu:2"), peer_access=False) as group:
        warm_up(group)
        rig = Rig(processes, group)
        # A worker collects garbage after each failed job, and need not walk all of pytest's.
        gc.freeze()
        yield rig
        gc.unfreeze()
    audited.clear()


def live_buffers():
    return sum(type(own) is Buffer for own in gc.get_objects())


CAUSES = {
    Fault.on_files: ["is full"],
    Fault.on_redis: ["Redis"],
    Fault.on_devices: ["memory", "RuntimeError"],
}


@pytest.mark.parametrize(
    ("rig", "operations", "name"),
    [
        *(("cpu:2", Fault.on_files, name) for name in JOBS),
        ("cpu:2", Fault.on_redis, "a.npy"),  # Redis gets the same commands for every format.
        *(("cpu:2", Fault.on_devices, name) for name in JOBS),
        *(pytest.param("cuda:0/2", Fault.on_devices, name, marks=pytest.mark.gpu) for name in JOBS),
    ],
    indirect=["rig"],
)
def test_each_fails_in_turn(rig, monkeypatch, operations, name):
    fault, causes = Fault(monkeypatch), CAUSES[operations]
    operations(fault, rig)
    gc.collect()
    buffers, descriptors = live_buffers(), psutil.Process().num_fds()
    for number in itertools.count():
        fault.arm(number)
        answer = rig.submit(name)
        rig.work()
        fault.disarm()
        if answer.is_error:
            assert any(cause in answer.json()["detail"] for cause in causes), (number, answer.text)
            answer = rig.submit(name)
        rig.settle()

        (job,) = rig.client.get("/jobs").json()["jobs"]
        if job["status"] == "succeeded":
            assert rig.client.get(job["result"]["url"]).content == JOBS[name][1], number
            assert rig.files() == sorted(
                [job["id"], f"attempt-{job['attempts']}", f"result{name[1:]}"]
            )
        else:
            assert operations is not Fault.on_redis, (number, job)
            assert any(cause in job["error"]["detail"] for cause in causes), (number, job)
            assert rig.files() == [], number
        rig.client.delete(f"/jobs/{job['id']}")
        rig.backend.housekeeping.sweep()
        kinds = ("gpusort:[^dm]*", "rq:job:*", "rq:queue:*")
        assert [key for kind in kinds for key in rig.redis.keys(kind)] == [], number
        if not fault.has_struck:
            break
    assert number > 15
    assert live_buffers() <= buffers
    assert psutil.Process().num_fds() <= descriptors + 3  # connections to Redis


def test_files_reach_the_disk_before_redis_tells_of_them(rig, monkeypatch):
    synced, fsync = [], os.fsync

    def noting(descriptor):
        fsync(descriptor)
        statuses = [job.status for job in rig.backend.store.page("anonymous", None, 1).records]
        synced.append((os.readlink(f"/proc/self/fd/{descriptor}").rpartition("/")[2], *statuses))  # noqa: PTH115

    monkeypatch.setattr(os, "fsync", noting)
    job_id = rig.submit("a.npy").json()["id"]
    assert synced == [("input-0",), (job_id,), ("jobs",)]
    rig.work()
    assert synced[3:] == [(own, "running") for own in ("result.npy", "attempt-1", job_id)]
