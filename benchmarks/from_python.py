"""gpusort.sort and argsort as a notebook calls them, beside each library's own sort.

python benchmarks/from_python.py [small] [tensors] [frames] [cold]

It needs PyTorch, Polars and DuckDB.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cupy
import distributions
from datasets import lineitem
from measuring import TMPFS, heading, medians, row, run_suites

import gpusort

REPEATS = 51
# Fewer of the shortest sorts would last only as long as one hiccup of the host.
SHORT_REPEATS = 2_001


def finished(work: Callable[[], object]) -> Callable[[], object]:
    """The peers return while their kernels still run."""

    def contender() -> object:
        result = work()
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return contender


def small() -> None:
    for size in (10**5, 10**6):
        for keys in (distributions.uniform(size, "i8"), distributions.normal(size).astype("f4")):
            ours, peer = partial(gpusort.sort, keys), partial(cupy.sort, keys)
            assert (ours() == peer()).all()
            times = medians(ours, finished(peer), repeats=SHORT_REPEATS)
            row(f"{size:,} {keys.dtype}", *times, "cupy.sort")


def tensors() -> None:
    import torch

    def compare(work: str, ours: Callable, peer: Callable, field: str, name: str) -> None:
        assert torch.equal(ours(), getattr(peer(), field)), work
        repeats = SHORT_REPEATS if keys.numel() <= 10**7 else REPEATS
        row(work, *medians(ours, finished(peer), repeats=repeats), name)

    for size in (10**7, 10**8):
        keys = torch.randn(size, device="cuda")
        ours, peer = partial(gpusort.argsort, keys), partial(torch.sort, keys, stable=True)
        compare(f"argsort of {size:,} float32", ours, peer, "indices", "torch.sort")
    ours = partial(gpusort.sort, keys, descending=True, limit=1_000)
    compare("their first 1,000", ours, partial(torch.topk, keys, 1_000), "values", "torch.topk")
    for rows, length, dtype in [
        (4_096, 32_768, torch.float32),
        (2**17, 1_024, torch.float32),
        (2**22, 32, torch.float32),
        (1_024, 131_072, torch.bfloat16),
    ]:
        keys = torch.randn(rows, length, device="cuda", dtype=dtype)
        peer = partial(torch.sort, keys, stable=True)
        for sort, field in ((gpusort.sort, "values"), (gpusort.argsort, "indices")):
            work = f"{sort.__name__} of {rows:,} x {length:,} {str(dtype).removeprefix('torch.')}"
            compare(work, partial(sort, keys, axis=-1), peer, field, "torch.sort")


def frames() -> None:
    import polars as pl

    with tempfile.TemporaryDirectory(dir=TMPFS) as scratch:
        frame = pl.read_parquet(lineitem(Path(scratch), "parquet", 4), n_rows=20_000_000)
    ours = partial(gpusort.sort, frame, by="l_shipdate,l_extendedprice:desc")
    keys = {"by": ["l_shipdate", "l_extendedprice"], "descending": [False, True]}
    assert ours().equals(frame.sort(**keys, maintain_order=True))
    row(
        "20 million rows of lineitem",
        *medians(ours, partial(frame.sort, **keys), repeats=3),
        "Polars",
    )


def cold() -> None:
    with tempfile.TemporaryDirectory(dir=TMPFS) as scratch:
        Path(scratch, "in.csv").write_text("item,price\nnut,10\nbolt,9.5\n")
        variables = os.environ | {"GPUSORT_CACHE_DIR": str(Path(scratch, "empty"))}

        def command(*words: str) -> Callable[[], object]:
            line = [sys.executable, *words]
            return partial(subprocess.run, line, cwd=scratch, env=variables, check=True)

        ours = command("-m", "gpusort_app", "sort", "in.csv", "-o", "out.csv", "--by", "price")
        query = "copy (from 'in.csv' order by price) to 'peer.csv'"
        times = medians(ours, command("-c", f"import duckdb; duckdb.sql({query!r})"))
        assert Path(scratch, "out.csv").read_text() == "item,price\nbolt,9.5\nnut,10\n"
        row("three lines of CSV, in a new process", *times, "DuckDB")


if __name__ == "__main__":
    heading(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    run_suites(small, tensors, frames, cold)
