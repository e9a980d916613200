"""CUB's radix sort, through NVIDIA's cuda.compute."""

import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

import cupy
from cuda import compute

from gpusort.devices.cuda import compiler
from gpusort.keys import DType


class Address(NamedTuple):
    """Stands in for an array, which a sorter would keep alive until its next call."""

    pointer: int

    def data_ptr(self) -> int:
        return self.pointer


class RadixSorter:
    def __init__(self, word: DType, value: DType | None, architecture: str) -> None:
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

    def sort(
        self,
        words: tuple[int, int],
        values: tuple[int, int] | None,
        size: int,
        width: int,
        *,
        keep_input: bool,
        new_bytes: Callable[[int], cupy.ndarray],
    ) -> int:
        """Sort on the current stream, from the first of each pair of addresses.

        Returns which of each pair holds the result.
        """
        arrays: dict[str, Any] = {}
        for name, pair in (("keys", words), ("values", values)):
            source, target = map(Address, pair) if pair else (None, None)
            if pair and not keep_input:
                source, target = compute.DoubleBuffer(source, target), None
            arrays |= {f"d_in_{name}": source, f"d_out_{name}": target}
        arguments = arrays | {
            "num_items": size,
            "begin_bit": 0,
            "end_bit": width,
            "stream": cupy.cuda.get_current_stream(),
        }
        with self._calling:
            scratch = new_bytes(self._sorter(temp_storage=None, **arguments))
            self._sorter(temp_storage=scratch, **arguments)
        return 1 if keep_input else int(arrays["d_in_keys"].selector)
