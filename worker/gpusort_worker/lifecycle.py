"""A worker's life: open the devices, warm up, report ready, and take jobs until told to stop."""

import logging
import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NoReturn

from gpusort.devices import DeviceGroup, open_devices
from gpusort.jobs.connection import REDIS_AWAY, client_for, connect
from gpusort.jobs.data_dir import open_data_dir
from gpusort.jobs.fitness import refuse_unfit
from gpusort.jobs.metrics.jobs import announce
from gpusort.jobs.pairing import Pairing
from gpusort.jobs.periodic import every
from gpusort.jobs.settings import WorkerSettings
from gpusort.jobs.store import JobStore
from gpusort.jobs.workers import LEASE_SECONDS, Lease, Memory, WorkerRegistry, new_worker_name
from gpusort.pipeline.files import load_readers
from gpusort.startup import end_startup
from gpusort.storage.place import Place
from gpusort.storage.scratch import remove_abandoned
from gpusort.words import warm_up
from gpusort_worker.crew import crew_of
from gpusort_worker.job_files import JobFiles
from gpusort_worker.rq_worker import work
from gpusort_worker.stop_signal import StopSignal
from gpusort_worker.tasks import JobRunner, current_runner

log = logging.getLogger(__name__)

_AGAIN = "_GPUSORT_RESTARTED"


def run_alone(settings: WorkerSettings) -> None:
    """With no `serve` above it, a worker replaces its process by running its command again."""

    def run_again() -> NoReturn:
        os.execve(sys.executable, sys.orig_argv, os.environ | {_AGAIN: "1"})

    if _AGAIN not in os.environ:  # a wrong address is told at once, and later outages are sat out
        with connect(settings.redis_url) as redis:
            refuse_unfit(redis, subscribes=False)
    run_worker(settings, (0, 1), lambda: None, run_again)


def run_worker(
    settings: WorkerSettings,
    share: tuple[int, int],
    on_ready: Callable[[], None],
    restart: Callable[[], NoReturn],
) -> None:
    """Work on the i-th of n parts of the devices, until SIGTERM."""
    store = JobStore(redis := client_for(settings.redis_url))
    data_dir = open_data_dir(Place(settings.data_dir), settings.spill_folder)
    pairing = Pairing(redis, data_dir)
    with suppress(*REDIS_AWAY):  # now, and not only after the warm-up
        pairing.check()
    limits = settings.limits(workers=share[1])
    remove_abandoned(limits.spill_dir)
    peer_access = not settings.no_peer_access
    with open_devices(settings.devices, peer_access=peer_access, share=share) as group:
        devices = group.describe()
        log.info("Warming up %s", ", ".join(device["name"] for device in devices))
        with suppress(*REDIS_AWAY):  # now, so that Prometheus sees zeros before the first job
            announce(redis, group.kind, len(devices), share[1] + len(store.workers.alive()))
        group.limits = limits
        warm_up(group)
        load_readers(limits)
        # This loads Arrow, so it must wait until Arrow's allocator is chosen.
        from gpusort_worker.teamwork import Teamwork

        end_startup()

        host = socket.gethostname()
        name, crew = new_worker_name(host), crew_of(group)
        lease = Lease(
            name=name,
            host=host,
            pid=os.getpid(),
            ready_at=datetime.now(UTC),
            devices=devices,
            crew=crew,
        )
        presence, stop_signal = _Presence(store.workers, lease, group), StopSignal()
        presence.read_memory()

        def replace_process() -> NoReturn:
            presence.end()
            if stop_signal.seconds_since() is not None:
                os._exit(0)
            restart()

        files = JobFiles(data_dir, settings.allowed_places())
        runner = JobRunner(
            name,
            store,
            files,
            Teamwork(name, crew, files, group),
            group,
            settings.job_timeout,
            stop_signal,
            replace_process,
        )
        current_runner.set(runner)
        on_ready()
        with suppress(*REDIS_AWAY):
            presence.renew()
        log.info("Worker %s is ready", name)
        # Apart, so that a device that hangs or fails does not cost the worker its lease.
        with every(LEASE_SECONDS / 5, presence.renew), every(1, presence.read_memory):
            try:
                work(runner, pairing)
            finally:
                presence.end()


class _Presence:
    """A worker's entry in the registry."""

    def __init__(self, registry: WorkerRegistry, lease: Lease, group: DeviceGroup) -> None:
        self._registry, self._lease, self._group = registry, lease, group
        self._lock, self._has_ended = threading.Lock(), False

    def read_memory(self) -> None:
        devices = self._group.devices
        one_of_each = {device.info["uuid"]: device for device in devices}
        memories = {
            uuid: Memory(size_bytes=device.total_bytes(), free_bytes=device.free_bytes())
            for uuid, device in one_of_each.items()
        }
        self._lease.memory = {device.name: memories[device.info["uuid"]] for device in devices}

    def renew(self) -> None:
        with self._lock:
            if not self._has_ended:
                self._registry.renew(self._lease)

    def end(self) -> None:
        with self._lock, suppress(*REDIS_AWAY):
            self._has_ended = True
            self._registry.leave(self._lease)
