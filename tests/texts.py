"""What the tests of text share: a way to sort bytes, and a plain Python sort to hold it against."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gpusort import InputError
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec


class Sorter:
    """Sorts the contents of files called a.SUFFIX, b.SUFFIX and so on, on all its devices."""

    def __init__(self, group, folder, *, spills=False):
        self._group, self._folder, self._spills = group, folder, spills
        self.block_bytes = None  # a few put the borders between blocks all over a small input
        self.device_bytes = None  # a limit, which gives CPU devices a memory of their own

    def __call__(self, suffix, *contents, **options):
        """Text in, text out; bytes in, bytes out."""
        result = self._run(suffix, contents, options).read_bytes()
        return result.decode() if isinstance(contents[0], str) else result

    def order(self, suffix, *contents, **options):
        return np.load(self._run(suffix, contents, options | {"output": "indices"})).tolist()

    def restores(self, suffix, top, rows, end="\n", **options):
        """Asserts that these rows come back in this order below the top, if they go in reversed."""
        given, expected = ("".join(own + end for own in top + body) for body in (rows[::-1], rows))
        assert self(suffix, given, **options) == expected

    def refusal(self, suffix, *contents, error=InputError, **options):
        with pytest.raises(error) as raised:
            self._run(suffix, contents, options)
        return str(raised.value)

    def column(self, cells, by="k", **options):
        """The cells in order, as the one key of a CSV file."""
        return [cells[row] for row in self.order("csv", one_key(cells), by=by, **options)]

    @property
    def types(self):
        """How the last sort read its keys."""
        return [key["type"] for key in self.report["input"]["keys"]]

    def _run(self, suffix, contents, options):
        names = [f"{letter}.{suffix}" for letter in "abcdefgh"[: len(contents)]]
        paths, out = [self._folder / name for name in names], self._folder / "out"
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        spec = parse_spec({"device_count": len(self._group.devices), **options})
        group, tuning = self._group, self._group.tuning
        limits = tight_limits(paths, self._folder) if self._spills else group.limits
        if self.device_bytes:
            limits = replace(limits, device=self.device_bytes)
        if size := self.block_bytes:
            group.tuning = replace(tuning, cpu_block_bytes=size, gpu_block_bytes=size)
        try:
            with group.within(limits):
                self.report = sort_files(paths, out, spec, group, names=names)
        finally:
            group.tuning = tuning
        return out


def tight_limits(paths, folder):
    """Room for the longest record, but for only a few rows of a short file."""
    contents = [path.read_bytes() for path in paths]
    lines = (line for content in contents for line in re.findall(rb'(?:"[^"]*"|[^\n])*', content))
    longest = max(map(len, lines))
    return Limits(4_000 + 4 * sum(map(len, contents)) + 250 * longest, None, folder)


def one_key(cells, delimiter=","):
    """A CSV file whose column k holds these cells, the first on line 2."""
    return "".join(f'"{cell}"{delimiter}x\n' for cell in ["k", *cells])


def assert_ascending(sort, cells, kind, by="k", **options):
    assert sort.column(cells[::-1], by, **options) == cells
    assert sort.types == [kind]
    assert sort.column(cells, f"{by}:desc", **options) == cells[::-1]
