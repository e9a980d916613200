"""NVRTC needs no GPU, so a kernel that does not compile is caught on any machine."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files

import pytest

from gpusort.devices.cuda.programs import all_programs, picks_program, tile_shape
from gpusort.devices.selection import usable_cores
from gpusort.keys import Codec, Survey, unsigned
from gpusort.keys.key_type import BFLOAT16
from gpusort.tuning import Tuning

# Hopper's: the architecture, and the shared memory of one multiprocessor.
ARCHITECTURE, SHARED_BYTES = "90", 228 * 1024


def programs_to_compile():
    """All that a worker prepares, and some of those that only Python's functions use."""
    codec = Codec.fit(BFLOAT16, Survey.of_any(BFLOAT16), 9, descending=False, indices=True)
    narrow = tile_shape(codec.word, codec.value, SHARED_BYTES, Tuning()).partition
    programs = [*all_programs(SHARED_BYTES, Tuning()), picks_program(codec), narrow]
    return list(dict.fromkeys(programs))


def test_every_kernel_file_has_a_variant():
    kernels = files("gpusort.devices.cuda") / "kernels"
    sources = {path.name for path in kernels.iterdir() if path.name.endswith(".cu")}
    assert {program.file for program in programs_to_compile()} == sources


def test_every_variant_compiles(monkeypatch):
    pytest.importorskip("cuda.cccl", reason="needs cuda-cccl")
    from gpusort.devices.cuda.compiler import compile_program, core

    # The code is never run here, and optimising it would take most of the time.
    monkeypatch.setattr(core, "ProgramOptions", partial(core.ProgramOptions, ofast_compile="max"))
    programs = programs_to_compile()
    with ThreadPoolExecutor(usable_cores()) as compilers:
        cubins = [compilers.submit(compile_program, program, ARCHITECTURE) for program in programs]
        for program, cubin in zip(programs, cubins, strict=True):
            assert cubin.exception() is None, f"{program}: {cubin.exception()}"
            assert cubin.result().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("kib", "partitioned"), [(64, [False, False]), (100, [True, False]), (164, [True, True])]
)
def test_wide_rows_go_to_the_radix_sort_where_shared_memory_is_small(kib, partitioned):
    shapes = [tile_shape(unsigned(8), value, kib * 1024, Tuning()) for value in (None, unsigned(4))]
    assert [shape.partition is not None for shape in shapes] == partitioned
    programs = [program for shape in shapes for program in shape[1:] if program]
    assert max(program.shared_bytes for program in programs) < kib * 1024
