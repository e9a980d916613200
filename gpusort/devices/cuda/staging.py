"""Transfers between the host and GPUs, through a fixed ring of pinned buffers.

Pageable memory reaches a tenth of the bus's speed, and pinning costs more than the transfer.
So each lane of the ring reads or writes one chunk on the host while other lanes use the bus.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from math import ceil
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from gpusort.devices.base import Reader, Writer
from gpusort.devices.cuda.gpu import Gpu
from gpusort.devices.cuda.turns import pass_turn
from gpusort.keys import Array, DType
from gpusort.tuning import Tuning

_LEAST_CHUNK_BYTES = 2 * 2**20


class Lane:
    """One pinned buffer. Wait for a transfer's stream before touching the buffer again."""

    def __init__(self, size: int) -> None:
        memory = cupy.cuda.PinnedMemory(size, runtime.hostAllocPortable)
        self.size, self._address = size, memory.ptr
        self._bytes = np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, size)
        self.streams: dict[Gpu, Any] = {}

    def chunk(self, size: int, dtype: DType) -> Array:
        return self._bytes[: size * dtype.itemsize].view(dtype)

    def send(self, address: int, size: int, stream: Any) -> None:
        runtime.memcpyAsync(address, self._address, size, runtime.memcpyHostToDevice, stream.ptr)

    def receive(self, address: int, size: int, stream: Any, start: int = 0) -> None:
        target = self._address + start
        runtime.memcpyAsync(target, address, size, runtime.memcpyDeviceToHost, stream.ptr)


class Staging:
    def __init__(self, tuning: Tuning) -> None:
        self._lanes, self._lane_bytes = tuning.staging_lanes, tuning.staging_bytes
        self._threads = ThreadPoolExecutor(tuning.staging_lanes, "staging")
        self._own = threading.local()
        self._under_way: set[object] = set()  # one entry for each transfer
        self._idle: queue.SimpleQueue[Lane] = queue.SimpleQueue()
        self._vacancies = threading.Semaphore(tuning.staging_lanes)

    def prepare(self, gpu: Gpu) -> None:
        """Pin the whole ring now. Otherwise it grows as transfers need it."""
        with gpu.current():
            for _ in range(self._lanes - self._idle.qsize()):
                self._idle.put(Lane(self._lane_bytes))

    def upload(self, gpu: Gpu, address: int, size: int, dtype: DType, read: Reader) -> None:
        def move(start: int, chunk: Array, lane: Lane, stream: Any) -> None:
            read(start, chunk)
            lane.send(address + start * dtype.itemsize, chunk.nbytes, stream)
            stream.synchronize()

        self._in_chunks(gpu, size, dtype, move)

    def download(self, gpu: Gpu, address: int, size: int, dtype: DType, write: Writer) -> None:
        def move(start: int, chunk: Array, lane: Lane, stream: Any) -> None:
            lane.receive(address + start * dtype.itemsize, chunk.nbytes, stream)
            stream.synchronize()
            write(start, chunk)

        self._in_chunks(gpu, size, dtype, move)

    def close(self) -> None:
        self._threads.shutdown()

    @contextmanager
    def _lane(self) -> Iterator[Lane]:
        with self._vacancies:
            try:
                lane = self._idle.get_nowait()
            except queue.Empty:
                lane = Lane(self._lane_bytes)
            try:
                yield lane
            finally:
                self._idle.put(lane)

    def _in_chunks(
        self, gpu: Gpu, size: int, dtype: DType, move: Callable[[int, Array, Lane, Any], None]
    ) -> None:
        # Even a short transfer is shared among the lanes, but each chunk costs turns at the GIL.
        lanes = max(1, self._lanes // (1 + len(self._under_way)))
        # All lanes get equally many chunks, or the last few would leave the others idle.
        count = lanes * ceil(size * dtype.itemsize / (lanes * self._lane_bytes))
        share = max(ceil(size / count) * dtype.itemsize, _LEAST_CHUNK_BYTES)
        step = min(share, self._lane_bytes) // dtype.itemsize

        def move_chunk(start: int) -> None:
            # The thread is ours, so it stays on this GPU: every CUDA call is a wait for the GIL.
            if getattr(self._own, "gpu", None) is not gpu:
                runtime.setDevice(gpu.index)
                self._own.gpu = gpu
            with self._lane() as lane:
                if gpu not in lane.streams:
                    lane.streams[gpu] = cupy.cuda.Stream(non_blocking=True)
                move(start, lane.chunk(min(step, size - start), dtype), lane, lane.streams[gpu])

        chunks = []
        try:
            self._under_way.add(move)
            for start in range(0, size, step):
                chunks.append(self._threads.submit(move_chunk, start))
                pass_turn()  # the GPUs' chunks alternate, so that all their links are busy
            for chunk in chunks:
                chunk.result()
        except BaseException:
            wait([chunk for chunk in chunks if not chunk.cancel()])
            raise
        finally:
            self._under_way.discard(move)
