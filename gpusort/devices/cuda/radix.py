"""CUB's radix sort, through NVIDIA's cuda.compute."""

import threading
from functools import lru_cache
from importlib.metadata import version
from typing import Any, NamedTuple, TypeAlias

import cupy

from gpusort.devices.cuda import compiler
from gpusort.keys import DType


class Address(NamedTuple):
    """Stands in for an array, which a sorter would keep alive until its next call."""

    pointer: int
    nbytes: int = 0

    def data_ptr(self) -> int:
        return self.pointer


Addresses: TypeAlias = list[Address]  # of a run's words and, if it has any, its values


class Work(NamedTuple):
    size: int
    width: int
    keeps_input: bool


class RadixSorter:
    def __init__(self, word: DType, value: DType | None, architecture: str) -> None:
        from cuda import compute  # which is slow to load, and which most sorts do without

        def build() -> bytes:
            words = cupy.empty(1, word)
            values = None if value is None else cupy.empty(1, value)
            sorter = compute.make_radix_sort(
                d_in_keys=words,
                d_out_keys=words,
                d_in_values=values,
                d_out_values=values,
                order=compute.SortOrder.ASCENDING,
            )
            return bytes(compute.serialize(sorter))

        recipe = (word, value, architecture, version("cuda-cccl"))
        self._sorter = compute.deserialize(compiler.cached("cub", recipe, build).read_bytes())
        self._calling = threading.Lock()  # a call keeps its arguments in the sorter
        self._double_buffer = compute.DoubleBuffer
        self._has_values = value is not None
        self.scratch_bytes = lru_cache(maxsize=64)(self._scratch_bytes)

    def sort(
        self, source: Addresses, target: Addresses, work: Work, scratch: Address, stream: Any
    ) -> Addresses:
        """Returns the one of `source` and `target` that holds the result."""
        arrays = self._arrays(source, target, work)
        self._call(arrays, work, scratch, stream)
        return target if work.keeps_input or arrays[0].selector else source

    def _scratch_bytes(self, work: Work) -> int:
        nowhere = [Address(0)] * (1 + self._has_values)
        return self._call(self._arrays(nowhere, nowhere, work), work, None, None)

    def _arrays(self, source: Addresses, target: Addresses, work: Work) -> list[Any]:
        """The words' input and output, and then the values'."""
        arrays: list[Any] = []
        for ends in zip(source, target, strict=True):
            arrays += ends if work.keeps_input else (self._double_buffer(*ends), None)
        return arrays if self._has_values else [*arrays, None, None]

    def _call(self, arrays: list[Any], work: Work, scratch: Address | None, stream: Any) -> int:
        """Without `scratch`, it only returns how many bytes of it the work needs."""
        with self._calling:
            needed = self._sorter(
                temp_storage=scratch,
                d_in_keys=arrays[0],
                d_out_keys=arrays[1],
                d_in_values=arrays[2],
                d_out_values=arrays[3],
                num_items=work.size,
                begin_bit=0,
                end_bit=work.width,
                stream=stream,
            )
        return int(needed)
