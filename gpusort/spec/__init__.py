"""A job's options: the same names in Python, on the command line and over HTTP."""

from gpusort.spec.contradictions import OWN_CODECS, READING_OPTIONS, result_misfit
from gpusort.spec.options import (
    COLUMN_LISTS,
    REPEATABLE,
    TABLE_FORMATS,
    TEXT_FORMATS,
    FormatName,
    Priority,
)
from gpusort.spec.parsing import parse_options, parse_spec
from gpusort.spec.sort_spec import SortSpec

__all__ = [
    "COLUMN_LISTS",
    "OWN_CODECS",
    "READING_OPTIONS",
    "REPEATABLE",
    "TABLE_FORMATS",
    "TEXT_FORMATS",
    "FormatName",
    "Priority",
    "SortSpec",
    "parse_options",
    "parse_spec",
    "result_misfit",
]
