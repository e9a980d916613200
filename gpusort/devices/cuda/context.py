"""A CUDA device's memory, stream and clock: all but the steps of the sort."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from struct import Struct
from typing import Any, Self, TypeVar

import cupy
from cupy.cuda import runtime

from gpusort.devices.base import Device, Reader, Writer
from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cuda.gpu import Activation, Gpu
from gpusort.devices.cuda.launching import Argument, Launcher
from gpusort.devices.cuda.memory import Memory
from gpusort.devices.cuda.programs import PROBES, SHARING_KERNELS, Program, TileShape, tile_shape
from gpusort.devices.cuda.reports import RING_FIELDS, Reports
from gpusort.devices.cuda.staging import Lane, Staging
from gpusort.devices.cuda.turns import host_turn, pass_turn, take_turns
from gpusort.devices.ledger import Interval, Ledger
from gpusort.errors import CapacityError
from gpusort.keys import Array, DType, unsigned
from gpusort.report import DeviceInfo
from gpusort.tuning import Tuning

T = TypeVar("T")

_MAILBOX_BYTES = 2**19
_VECTOR_BYTES = 16
_FIELD, _ALL_ONES = Struct("Q").pack, 2**64 - 1
_BLOCKS_PER_SM = 24  # of a streaming kernel: whole waves, however many blocks are resident


class EventLedger(Ledger):
    """Times phases by CUDA events, in the order of the device's own work."""

    def __init__(self, stream: Any) -> None:
        super().__init__()
        self._stream = stream

    def _now(self) -> Any:
        event = cupy.cuda.Event()
        event.record(self._stream)
        return event

    def reset(self, *, is_open: bool) -> None:
        """Call it with the device active."""
        super().reset(is_open=is_open)
        if is_open:  # the two clocks are read together, to put events on the host's
            self._origin = self._now()
            self._origin.synchronize()
            self._host_origin = time.perf_counter()

    def _interval(self, phase: str, began: Any, ended: Any) -> Interval:
        ended.synchronize()
        start = self._host_origin + float(cupy.cuda.get_elapsed_time(self._origin, began)) / 1e3
        return Interval(phase, start, start + float(cupy.cuda.get_elapsed_time(began, ended)) / 1e3)


class CudaContext(Device):
    """All work goes to one stream. CuPy's pool keeps each stream's blocks apart, so a freed
    buffer is reused only by work that comes after its last use."""

    selects_rows = True

    def __init__(
        self,
        info: DeviceInfo,
        gpu: Gpu,
        stream: Any,
        multiprocessors: int,
        staging: Staging,
        tuning: Tuning,
    ) -> None:
        """Call it with the GPU current."""
        self.gpu, self.stream, self.tuning = gpu, stream, tuning
        super().__init__(info, EventLedger(self.stream))
        self._memory, self._launcher = Memory(self.stream), Launcher(self.stream)
        self.multiprocessors, self._staging = multiprocessors, staging
        self._mailbox = Lane(_MAILBOX_BYTES)  # small transfers are not worth another thread
        self._has_lent = False
        self.tile_shapes = cache(
            partial(tile_shape, sm_shared_bytes=gpu.sm_shared_bytes, tuning=tuning)
        )
        with self.active():
            ring = self.allocate(RING_FIELDS, unsigned(8))
            self.reports = Reports(ring, self.address(ring), stream, self._wait_for)
            self._passed = cupy.cuda.Event(disable_timing=True)

    def active(self) -> Activation:
        return Activation(self.gpu, self.stream)

    @contextmanager
    def working(self, phase: str | None) -> Iterator[None]:
        # A thread that held the host as it waited for the device could block the device's driver.
        computes = phase is not None
        with host_turn(is_held=False), super().working(None), host_turn(is_held=computes):
            try:
                with self.ledger.phase(phase):
                    yield
            except cupy.cuda.memory.OutOfMemoryError as error:
                raise CapacityError(
                    f"{self.name} ran out of memory that was free when the job began. Stop other "
                    "programs on that GPU, or set a GPU memory limit that leaves room for them."
                ) from error

    @contextmanager
    def _transferring(self) -> Iterator[None]:
        with self._waiting(), super()._transferring():
            yield

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """The device's clock runs on only until the work that is queued is done."""
        with self.ledger.phase(None), host_turn(is_held=False):
            yield

    @classmethod
    def run_together(cls, devices: Sequence[Self], tasks: Sequence[Callable[[], T]]) -> list[T]:
        return take_turns(devices, tasks)

    @classmethod
    def fence(cls, devices: Sequence[Self]) -> None:
        # Through the first device, which takes two waits for each instead of one for each pair.
        lead, *others = devices
        for device in others:
            lead._follow(device._mark())
        all_done = lead._mark()
        for device in others:
            device._follow(all_done)

    def _mark(self) -> Any:
        with self.active():
            self._passed.record(self.stream)
        return self._passed

    def _follow(self, event: Any) -> None:
        with self.active():
            self.stream.wait_event(event)

    def synchronize(self) -> None:
        self._wait_for(self.stream)

    def prepare(self) -> None:
        self.gpu.prepare(self.tuning)
        self._staging.prepare(self.gpu)

    def close(self) -> None:
        self._staging.close()
        self.limit_memory(None)

    def limit_memory(self, size: int | None) -> None:
        with self.gpu.current():
            self._memory.limit(size)

    @contextmanager
    def claiming(self, size: int) -> Iterator[None]:
        with self.active():
            self._memory.claim(size)
        try:
            yield
        finally:
            self._memory.end_claim()

    def total_bytes(self) -> int:
        return self.gpu.memory_bytes

    def free_bytes(self) -> int:
        with self.gpu.current():
            return self._memory.free_bytes()

    def allocate(self, size: int, dtype: DType) -> Buffer:
        """In whole vectors, which kernels may read and write past the last element."""
        vectors = max(1, -(-size * dtype.itemsize // _VECTOR_BYTES))
        return Buffer(self, self._memory.allocate(vectors * _VECTOR_BYTES), dtype, size)

    def tile_shape(self, run: WordRun) -> TileShape:
        return self.tile_shapes(*run.dtypes)

    def _wait_for(self, stream_or_event: Any) -> None:
        # This is `_waiting` spelt out, since a small sort would feel the generator.
        with self.ledger.phase(None), host_turn(is_held=False):
            pass_turn()
            stream_or_event.synchronize()

    def address(self, buffer: Buffer | None, *, as_peer: bool = False) -> int:
        """The only way to a pointer, so that each is checked against its owner."""
        if buffer is None:
            return 0
        base: int = buffer.array_for(self, as_peer=as_peer).ptr
        return base + buffer.start * buffer.dtype.itemsize

    def view(self, buffer: Buffer, dtype: DType | None = None) -> cupy.ndarray:
        memory = buffer.array_for(self) + buffer.start * buffer.dtype.itemsize
        return cupy.ndarray((buffer.size,), buffer.dtype if dtype is None else dtype, memory)

    def lend(self, buffer: Buffer, dtype: DType) -> cupy.ndarray:
        """A buffer for the caller to keep. When they drop it, it comes back to this stream's
        pool, maybe with their own work on it still queued, which later uploads must wait for."""
        self._has_lent = True
        return self.view(buffer, dtype)

    def clear(self, buffer: Buffer) -> None:
        runtime.memsetAsync(self.address(buffer), 0, buffer.nbytes, self.stream.ptr)

    def fill(self, buffer: Buffer, read: Reader) -> None:
        if self._has_lent:
            runtime.deviceSynchronize()
        if buffer.nbytes > self._mailbox.size:
            self.synchronize()  # earlier work may still be using the block
            target = self.gpu, self.address(buffer), buffer.size, buffer.dtype
            with self._transferring():
                self._staging.upload(*target, read)
        elif buffer.size:
            read(0, self._mailbox.chunk(buffer.size, buffer.dtype))
            self._mailbox.send(self.address(buffer), buffer.nbytes, self.stream)
            self.synchronize()

    def download(self, buffer: Buffer, write: Writer) -> None:
        if buffer.nbytes > self._mailbox.size:
            self.synchronize()
            source = self.gpu, self.address(buffer), buffer.size, buffer.dtype
            with self._transferring():
                self._staging.download(*source, write)
        elif buffer.size:
            self._mailbox.receive(self.address(buffer), buffer.nbytes, self.stream)
            self.synchronize()
            write(0, self._mailbox.chunk(buffer.size, buffer.dtype))

    def export(self, buffer: Buffer, write: Writer) -> None:
        """It waits for no turn, so a file is written while the device's kernels run."""
        if buffer.size:
            self._staging.download(self.gpu, self.address(buffer), buffer.size, buffer.dtype, write)

    def post(self, table: Array) -> Buffer:
        """A copy of a small array for later kernels. Nothing waits for it to arrive: the driver
        has its own copy of pageable memory by the time it returns."""
        table, buffer = table.ravel(), self.allocate(table.size, table.dtype)
        ends = self.address(buffer), table.ctypes.data
        if table.size:
            runtime.memcpyAsync(*ends, table.nbytes, runtime.memcpyHostToDevice, self.stream.ptr)
        return buffer

    def fetch(self, buffer: Buffer, into: Buffer) -> None:
        assert isinstance(buffer.owner, CudaContext)
        self.transfer(buffer.owner.view(buffer), self.view(into))

    def transfer(self, source: cupy.ndarray, target: cupy.ndarray) -> None:
        """Copy between any two GPUs. Without peer access, the driver goes through the host."""
        if source.size:
            ends = target.data.ptr, target.device.id, source.data.ptr, source.device.id
            runtime.memcpyPeerAsync(*ends, source.nbytes, self.stream.ptr)
            self.ledger.moved(2 * source.nbytes)

    def random_bits(self, size: int, dtype: DType, seed: int) -> Buffer:
        bits = self.allocate(size, dtype)
        self.sweep(PROBES, "fill_random", bits.nbytes // 4, bits, bits.nbytes // 4, seed)
        return bits

    def copy(self, source: Buffer, target: Buffer) -> None:
        vectors, odd_bytes = divmod(source.nbytes, 16)
        assert not odd_bytes
        self.sweep(PROBES, "copy", vectors, self.address(source, as_peer=True), target, vectors)
        self.ledger.moved(2 * source.nbytes)

    def launch(self, program: Program, name: str, blocks: int, *arguments: Argument) -> None:
        if not blocks:
            return
        kernel = self.gpu.kernels.get((program, name))
        if kernel is None:
            with self._waiting():
                kernel = self.gpu.load_kernel(program, name)
        parameters = b""
        for value in arguments:
            if isinstance(value, Buffer):
                parameters += _FIELD(self.address(value))
            elif isinstance(value, bytes):
                parameters += value
            else:
                parameters += _FIELD(int(value or 0) & _ALL_ONES)
        shared_bytes = program.shared_bytes if name in SHARING_KERNELS else 0
        self._launcher.launch(kernel, blocks, program.threads, shared_bytes, parameters)

    def spread(self, program: Program, name: str, count: int, *arguments: Argument) -> None:
        """Run a kernel with a thread for each of `count` items."""
        self.launch(program, name, -(-count // program.threads), *arguments)

    def sweep(self, program: Program, name: str, rows: int, *arguments: Argument) -> None:
        """Run a kernel that streams through `rows` rows, with enough blocks to fill the device."""
        blocks = min(-(-rows // (8 * program.threads)), self.multiprocessors * _BLOCKS_PER_SM)
        self.launch(program, name, blocks, *arguments)
