"""nvCOMP's batched C interface: it compresses many spans of a GPU's memory, or checksums them."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint8, c_uint32
from functools import cache
from typing import Any

from gpusort.errors import DeviceError

_NAMES = {"snappy": "Snappy", "zstd": "Zstd"}


class _Options(ctypes.Structure):
    """Of either codec."""

    _fields_ = (("reserved", c_uint8 * 64),)


class _CrcOptions(ctypes.Structure):
    _fields_ = (
        ("polynomial", c_uint32),
        ("start", c_uint32),
        ("reflects", c_uint8 * 4),  # its input and its result, and then padding
        ("final_xor", c_uint32),
        ("reserved", c_uint8 * 16),
        ("kernel", c_uint8 * 32),
        ("more_reserved", c_uint8 * 64),
    )


@cache
def _library() -> Any:
    try:
        from nvidia.libnvcomp import load_library
    except ImportError:
        raise DeviceError(
            "nvCOMP is not installed: install gpusort again, with its cuda12 or cuda13 extra."
        ) from None
    return load_library()


def _call(name: str, *arguments: object) -> None:
    """An integer is a size or an address."""
    values = [c_size_t(own) if isinstance(own, int) else own for own in arguments]
    if status := getattr(_library(), f"nvcompBatched{name}")(*values):
        raise RuntimeError(f"nvCOMP's {name} reported the status {status}")


def scratch_bytes(codec: str, count: int, largest: int, total: int) -> int:
    """For compressing so many pages, with these sizes."""
    size = c_size_t()
    _call(
        f"{_NAMES[codec]}CompressGetTempSizeAsync", count, largest, _Options(), byref(size), total
    )
    return size.value


@cache
def most_compressed_bytes(codec: str, size: int) -> int:
    most = c_size_t()
    _call(f"{_NAMES[codec]}CompressGetMaxOutputChunkSize", size, _Options(), byref(most))
    return most.value


def compress(codec: str, *arguments: int, statuses: int, stream: int) -> None:
    """The `arguments` are those of nvcompBatchedSnappyCompressAsync before its options."""
    _call(f"{_NAMES[codec]}CompressAsync", *arguments, _Options(), statuses, stream)


def crc32(addresses: int, sizes: int, count: int, largest: int, found: int, stream: int) -> None:
    options = _CrcOptions(0x04C11DB7, 0xFFFFFFFF, (1, 1, 0, 0), 0xFFFFFFFF)  # as zlib's
    kernel = byref(options, _CrcOptions.kernel.offset)
    _call("CRC32GetHeuristicConf", None, count, kernel, largest, stream)
    _call("CRC32Async", addresses, sizes, count, found, options, c_int(0), None, stream)
