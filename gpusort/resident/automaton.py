"""Finding borders in a text whose bytes mean what earlier bytes make them mean."""

from collections.abc import Callable

import numpy as np

from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import AUTOMATON
from gpusort.resident import arrays
from gpusort.resident.arrays import INDEX

_CHUNK = 256  # as in automaton.cu


class Automaton:
    """It begins in state 0, and a border lies wherever it comes back there."""

    def __init__(self, gpu: CudaContext, states: int, step: Callable[[int, int], int]) -> None:
        """`step` gives the next of up to 8 states, for a state and a byte."""
        steps = [sum(step(own, byte) << 4 * own for own in range(states)) for byte in range(256)]
        self._gpu, self.steps = gpu, gpu.from_host(np.array(steps, np.uint32))

    def borders(self, data: Buffer, start: int, stop: int) -> Buffer:
        """`start`, and each border up to `stop`."""
        gpu, chunks = self._gpu, -(-stop // _CHUNK) - start // _CHUNK
        walk = arrays.described(gpu, data, start, stop, self.steps)
        steps, counts = gpu.allocate(chunks, INDEX), arrays.new_counts(gpu, chunks)
        gpu.spread(AUTOMATON, "step_chunks", chunks, walk, chunks, steps)
        arrays.scan(steps, AUTOMATON, "compose")
        gpu.spread(AUTOMATON, "find_stops", chunks, walk, chunks, steps, counts, None)
        borders = arrays.sequence(gpu, 1 + arrays.add_up(counts), start, 0)
        stops = borders.part(1, borders.size)
        gpu.spread(AUTOMATON, "find_stops", chunks, walk, chunks, steps, counts, stops)
        return borders
