"""CPU devices that run the GPU's Parquet kernels, as g++ compiles them, with pyarrow for nvCOMP.

So the tests without a GPU take the same way through Parquet's pages as a GPU does.
"""

import ctypes
import hashlib
import subprocess
import tempfile
import zlib
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import BYTE
from gpusort.devices import DeviceGroup
from gpusort.devices.cpu.device import CpuDevice
from gpusort.devices.pages.base import PagePrimitives, Placed
from gpusort.tuning import Tuning

KERNELS = Path(str(files("gpusort.devices.cuda") / "kernels"))
CUDA_WORDS = Path(__file__).with_name("cuda_words.h")
SANITIZED = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@cache
def compiled(name, flags=()):
    """The library of one kernel file. The processes of a test run share it."""
    sources = b"".join(path.read_bytes() for path in [CUDA_WORDS, *sorted(KERNELS.glob("*.cu*"))])
    digest = hashlib.sha256(sources + repr(flags).encode()).hexdigest()[:16]
    library = Path(tempfile.gettempdir(), f"gpusort-{name}-{digest}.so")
    if not library.exists():
        with tempfile.TemporaryDirectory() as scratch:
            options = [
                "-O1",
                "-g",
                "-std=c++17",
                "-shared",
                "-fPIC",
                "-fno-strict-aliasing",
                *flags,
            ]
            source, built = KERNELS / f"page_{name}.cu", Path(scratch, "built")
            command = ["g++", *options, "-include", CUDA_WORDS, "-x", "c++", source, "-o", built]
            subprocess.run(command, check=True)
            built.replace(library)
    return library


@cache
def kernel_named(name, flags):
    for file in ("footers", "headers", "snappy", "zstd", "decode", "encode"):
        library = ctypes.CDLL(compiled(file, flags))
        if hasattr(library, name):
            return library, getattr(library, name)
    raise LookupError(name)


def bytes_of(spans):
    return [ctypes.string_at(*span) for span in spans.tolist()]


class SimulatedPages(PagePrimitives):
    team = 1

    def launch(self, kernel, threads, *arguments):
        library, function = kernel_named(kernel, self.device.flags)
        values = [own if isinstance(own, int) else self.address(own) for own in arguments]
        library.run(function, threads, (ctypes.c_long * 5)(*values))

    def address(self, buffer):
        return 0 if buffer is None else self.device.view(buffer).ctypes.data

    def post(self, table):
        buffer = self.device.allocate(table.size, table.dtype)
        self.device.view(buffer)[:] = table
        return buffer

    def zeros(self, size, dtype):
        return self.post(np.zeros(size, dtype))

    def scan(self, values):
        array = self.device.view(values)
        array[:] = np.cumsum(array) - array

    def gather(self, addresses, offsets, size):
        gathered = self.device.allocate(size, BYTE)
        values = *map(self.address, (addresses, offsets)), offsets.size - 1, self.address(gathered)
        kernel_named("gather", self.device.flags)[1](*map(ctypes.c_long, values))
        return gathered

    def checksums(self, spans):
        return np.array([zlib.crc32(data) for data in bytes_of(spans)], np.uint32)

    def compression_room(self, codec, sizes):
        return 3 * int(sizes.sum())

    def compress(self, codec, sources):
        results = [pa.compress(data, codec, asbytes=True) for data in bytes_of(sources)]
        buffer = self.post(np.frombuffer(b"".join(results), BYTE))
        return Placed(self.spans_in(buffer, np.array([len(own) for own in results])), [buffer])


class SimulatedGpu(CpuDevice):
    flags = ()

    @cached_property
    def pages(self):
        return SimulatedPages(self)

    def allocate(self, size, dtype):
        """In whole vectors, as on a GPU, and full of an earlier job's bytes."""
        padded = np.full(max(1, -(-size * dtype.itemsize // 16)) * 16, 0xA5, BYTE)
        return self.adopt(padded[: size * dtype.itemsize].view(dtype))


def open_simulated(count, *, peer_access=True, tuning=None):
    tuning = tuning or Tuning()
    devices = [SimulatedGpu(index, tuning) for index in range(count)]
    for device in devices if peer_access else ():
        device.peers.update(devices)
    return DeviceGroup(devices, tuning)
