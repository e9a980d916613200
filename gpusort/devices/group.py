"""Devices that work on one sort together."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Self, TypeVar

from gpusort.devices.base import Device
from gpusort.devices.buffers import Buffer
from gpusort.keys import unsigned
from gpusort.limits import Limits
from gpusort.report import DeviceInfo, DeviceKind
from gpusort.tuning import Tuning

T = TypeVar("T")

# Copies large enough to miss the caches, and enough of them to outlast their start.
_COPY_PROBES: dict[DeviceKind, tuple[int, int]] = {
    "gpu": (256 * 2**20, 16),
    "slice": (128 * 2**20, 16),
    "cpu": (32 * 2**20, 2),
}
_VECTOR_BYTES = 16  # that a GPU's thread copies


class DeviceGroup:
    def __init__(self, devices: Sequence[Device], tuning: Tuning) -> None:
        self.devices = list(devices)
        self.tuning = tuning
        self.kind: DeviceKind = devices[0].info["kind"]
        self.lock = threading.RLock()  # held for the length of a sort
        self._limits = Limits()
        self._copy_rates: dict[tuple[int, int], float] = {}

    @property
    def limits(self) -> Limits:
        return self._limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        if limits.device != self._limits.device:
            for device in self.devices:
                device.limit_memory(limits.device)
        self._limits = limits

    @contextmanager
    def within(self, limits: Limits) -> Iterator[None]:
        """Hold the devices for sorts that keep to other limits."""
        with self.lock:
            usual, self.limits = self.limits, limits
            try:
                yield
            finally:
                self.limits = usual

    def room_each(self, count: int) -> float:
        """The bytes that every one of the first `count` devices can take at once."""
        sharers = Counter(device.info["uuid"] for device in self.devices[:count])
        one_of_each = {device.info["uuid"]: device for device in self.devices[:count]}
        free = min(device.free_bytes() / sharers[uuid] for uuid, device in one_of_each.items())
        return min(free, self.limits.device or free)

    def describe(self) -> list[DeviceInfo]:
        return [device.info for device in self.devices]

    def reach(self) -> list[list[bool]]:
        """Whether device i reads the memory of device j directly, at [i][j]."""
        return [[reader.reaches(owner) for owner in self.devices] for reader in self.devices]

    def on_each(
        self, count: int, step: Callable[[int, Device], T], *, barrier: bool = True
    ) -> list[T]:
        """Run `step` on the first `count` devices at once.

        After a barrier every device is idle, whether this returns or raises, so any of them may
        read what another wrote, or free what another read. Without one, work may still be queued.
        """

        def finish(index: int, device: Device) -> T:
            try:
                return step(index, device)
            finally:
                if barrier:
                    device.synchronize()

        devices = self.devices[:count]
        if count == 1:
            with devices[0].active():
                return [finish(0, devices[0])]
        tasks = [partial(finish, index, device) for index, device in enumerate(devices)]
        return devices[0].run_together(devices, tasks)

    def reset_ledgers(self, count: int, *, is_open: bool) -> None:
        for device in self.devices[:count]:
            if is_open or device.ledger.is_open:
                with device.active():
                    device.ledger.reset(is_open=is_open)

    def fence(self, count: int) -> None:
        """Let these devices read what the others have queued, without waiting for it here."""
        self.devices[0].fence(self.devices[:count])

    def all_reach(self, count: int) -> bool:
        """Whether each of the first `count` devices reaches all the others."""
        devices = set(self.devices[:count])
        return all(devices - {device} <= device.peers for device in devices)

    def copy_rate(self, count: int) -> float:
        """Bytes read and written per second while the first `count` devices all copy."""
        with self.lock:
            probe = count, self._probe_bytes(count)
            if probe not in self._copy_rates:
                self._copy_rates[probe] = self._measure_copy_rate(*probe)
            return self._copy_rates[probe]

    def _probe_bytes(self, count: int) -> int:
        """The probes keep to the limits too, beside whatever a job holds."""
        size, _ = _COPY_PROBES[self.kind]
        if self.limits.device:
            size = min(size, self.limits.device // 8)
        if self.limits.host and self.kind == "cpu":
            size = min(size, self.limits.host // (8 * count))
        return max(1, size // _VECTOR_BYTES) * _VECTOR_BYTES

    def _measure_copy_rate(self, count: int, size: int) -> float:
        _, repeats = _COPY_PROBES[self.kind]

        def touched_pair(_: int, device: Device) -> tuple[Buffer, Buffer]:
            source, target = (device.allocate(size, unsigned(1)) for _ in range(2))
            device.copy(source, target)  # untouched pages would be unlike real data
            device.copy(target, source)
            return source, target

        def copy(index: int, device: Device) -> None:
            for _ in range(repeats):
                device.copy(*pairs[index])

        pairs = self.on_each(count, touched_pair)
        began = time.perf_counter()
        self.on_each(count, copy)
        return 2 * size * repeats * count / (time.perf_counter() - began)

    def close(self) -> None:
        for device in self.devices:
            device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
