"""Finding borders in a text whose bytes mean what earlier bytes make them mean."""

from collections.abc import Callable

import numpy as np

from gpusort.batches.lane import INDEX
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda import arrays
from gpusort.devices.cuda.programs import AUTOMATON
from gpusort.keys import Array

_CHUNK = 256  # as in automaton.cu


def step_table(states: int, step: Callable[[int, int], int]) -> Array:
    """`step` gives the next of up to 8 states, for a state and a byte."""
    steps = [sum(step(own, byte) << 4 * own for own in range(states)) for byte in range(256)]
    return np.array(steps, np.uint32)


def find_borders(text: Buffer, table: Buffer) -> Buffer:
    """The automaton begins in state 0. A border lies there, and wherever it comes back to it."""
    gpu, chunks = arrays.gpu_of(text), -(-text.size // _CHUNK)
    walk = arrays.described(gpu, text, text.size, table)
    steps, counts = gpu.allocate(chunks, INDEX), arrays.new_counts(gpu, chunks)
    gpu.spread(AUTOMATON, "step_chunks", chunks, walk, chunks, steps)
    arrays.scan(steps, AUTOMATON, "compose")
    gpu.spread(AUTOMATON, "find_stops", chunks, walk, chunks, steps, counts, None)
    borders = arrays.sequence(gpu, 1 + arrays.add_up(counts), 0, 0)
    gpu.spread(AUTOMATON, "find_stops", chunks, walk, chunks, steps, counts, borders[1:])
    gpu.ledger.moved(3 * text.size + borders.nbytes)
    return borders
