"""The variants in which each kernel file is compiled. Needs no CUDA."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from gpusort.keys import Carry, Codec, DType, KeyType, unsigned
from gpusort.tuning import Tuning

WORDS = [unsigned(size) for size in (1, 2, 4, 8)]
VALUES = [None, unsigned(4), unsigned(8)]

# These use a program's shared_bytes.
SHARING_KERNELS = {"scatter", "sort_tiles", "sort_stretches", "merge_tiles"}
BUCKETS = 512  # as in segments.cuh

_SECTOR_BYTES = 32  # the least that memory writes without reading first
_LEAST_THREAD_BYTES = 96  # of a tile: on a small GPU, fewer blocks beat tiny tiles
_LEAST_SCATTER_ITEMS = 6
_STATIC_SHARED_BYTES = 2048  # a kernel's other shared variables, and the driver's own


class Program(NamedTuple):
    file: str
    macros: tuple[str, ...] = ()
    threads: int = 256  # per block
    shared_bytes: int = 0


class TileShape(NamedTuple):
    """How many rows a tile holds, and the programs that depend on it."""

    capacity: int
    partition: Program | None
    sort: Program
    merge: Program
    neighbours: Program


PROBES, CLUSTER, TEMPLATES = map(Program, ("probes.cu", "cluster.cu", "templates.cu"))

# For rows that lie on a GPU.
ARRAYS, LANES, COMPARE, RANKING, AUTOMATON, CELLS, CSV, JSON = _ROW_PROGRAMS = [
    Program(f"{name}.cu")
    for name in (
        *("arrays", "lanes", "compare", "ranking"),
        *("automaton", "cells", "csv", "json"),
    )
]
PAGE_FOOTERS, PAGE_HEADERS, PAGE_SNAPPY, PAGE_ZSTD, PAGE_DECODE, PAGE_ENCODE = _PAGE_PROGRAMS = [
    Program(f"page_{name}.cu", threads=64)  # a launch may have only a few thousand warps
    for name in ("footers", "headers", "snappy", "zstd", "decode", "encode")
]


@cache
def keys_program(key_type: KeyType, word: DType, carry: Carry, value: DType | None) -> Program:
    macros = _macros(
        BITS=_c_type(key_type.bits),
        IS_FLOAT=int(key_type.is_float),
        WORD=_c_type(word),
        VALUE=_c_type(value),
        CARRY=int(carry),
    )
    return Program("keys.cu", macros)


def codec_program(codec: Codec) -> Program:
    return keys_program(codec.key_type, codec.word, codec.carry, codec.value)


def picks_program(codec: Codec) -> Program:
    """Only Python's functions pick rows, so `all_programs` leaves these out."""
    return codec_program(codec)._replace(file="picks.cu")


@cache
def survey_program(key_type: KeyType, numbered: bool) -> Program:
    """A survey comes before the words are chosen, so any variant for its keys will do."""
    if numbered:
        return keys_program(key_type, key_type.bits, Carry.ROW, unsigned(4))
    return keys_program(key_type, key_type.bits, Carry.NOTHING, None)


@cache
def lookup_program(word: DType) -> Program:
    return Program("lookup.cu", _macros(WORD=_c_type(word)))


@cache
def classic_program(word: DType, value: DType | None) -> Program:
    return Program("classic.cu", _row_macros(word, value))


@cache
def tile_shape(word: DType, value: DType | None, sm_shared_bytes: int, tuning: Tuning) -> TileShape:
    """The tuned tile, or the largest below it that leaves room for all its blocks on an SM."""
    threads = tuning.tile_threads
    blocks = min(tuning.tile_blocks, max(1, sm_shared_bytes // (_LEAST_THREAD_BYTES * threads)))
    row_bytes = word.itemsize + 4 + (0 if value is None else value.itemsize + 2)  # as in tile.cuh
    fitting = (sm_shared_bytes // blocks - _STATIC_SHARED_BYTES) // (threads * row_bytes)
    items = min(tuning.tile_items, max(1, fitting - 1 | 1))
    shared_bytes = threads * items * row_bytes + 256
    macros = _row_macros(word, value) + _macros(
        THREADS=threads,
        ITEMS=items,
        BLOCKS_PER_SM=blocks,
        CROWDED_BIN=tuning.crowded_bin,
        SHARED_BYTES=shared_bytes,
    )
    sort, merge = (
        Program(file, macros, threads, shared_bytes) for file in ("tiles.cu", "merge.cu")
    )
    capacity = threads * items
    partition = _partition(word, value, capacity, sm_shared_bytes, tuning)
    fan_in = _macros(FAN_IN=tuning.merge_fan_in)
    neighbours = Program("neighbours.cu", _row_macros(word, value) + fan_in)
    return TileShape(capacity, partition, sort, merge, neighbours)


def _partition(
    word: DType, value: DType | None, tile_rows: int, sm_shared_bytes: int, tuning: Tuning
) -> Program | None:
    """None for rows too wide for the shared memory."""
    row_bytes = word.itemsize + (0 if value is None else value.itemsize)
    grain = _SECTOR_BYTES // min(dtype.itemsize for dtype in (word, value) if dtype is not None)
    bucket_bytes = 2 * grain * row_bytes + 12 + (4 if value is None else 32)  # as in scatter.cuh
    room = (sm_shared_bytes - _STATIC_SHARED_BYTES) // BUCKETS - bucket_bytes
    row_registers = -(-word.itemsize // 4) + (row_bytes - word.itemsize) // 4
    items = min(tuning.scatter_registers // (row_registers + 1), room // row_bytes)
    if items < _LEAST_SCATTER_ITEMS:
        return None
    shared_bytes = BUCKETS * (items * row_bytes + bucket_bytes) + 16
    macros = _macros(ITEMS=items, GRAIN=grain, TILE_ROWS=tile_rows, SHARED_BYTES=shared_bytes)
    return Program("partition.cu", _row_macros(word, value) + macros, BUCKETS, shared_bytes)


def all_programs(sm_shared_bytes: int, tuning: Tuning) -> Iterator[Program]:
    """Every variant that a job can ask for."""
    yield from (PROBES, CLUSTER, TEMPLATES, *_ROW_PROGRAMS, *_PAGE_PROGRAMS)
    yield from map(lookup_program, WORDS)
    for word, value in product(WORDS, VALUES):
        shape = tile_shape(word, value, sm_shared_bytes, tuning)
        yield from (shape.sort, shape.merge, shape.neighbours, classic_program(word, value))
        if shape.partition and word.itemsize > 2:  # only segments are partitioned by narrower ones
            yield shape.partition
    for name, word in product(("u1", "u2", "u4", "u8", "f2", "f4", "f8"), WORDS):
        key_type = KeyType(np.dtype(name))
        if word.itemsize > key_type.bits.itemsize:
            continue
        for value in VALUES:
            carry = Carry.NOTHING if value is None else Carry.ROW
            yield keys_program(key_type, word, carry, value)
        if word == key_type.bits:
            yield keys_program(key_type, unsigned(8), Carry.ROW_IN_WORD, None)
        if key_type.is_float:
            yield keys_program(key_type, word, Carry.BITS, unsigned(max(4, key_type.width // 8)))


def _c_type(dtype: DType | None) -> str:
    return "u8" if dtype is None else f"u{8 * dtype.itemsize}"


def _row_macros(word: DType, value: DType | None) -> tuple[str, ...]:
    return _macros(WORD=_c_type(word), VALUE=_c_type(value), HAS_VALUES=int(value is not None))


def _macros(**values: object) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in values.items())
