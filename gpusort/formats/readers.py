"""The formats whose rows are read into memory whole."""

from collections.abc import Callable, Sequence
from functools import partial

from gpusort.formats import read_layouts
from gpusort.formats.arrow import ArrowFile
from gpusort.formats.columns import HostColumn
from gpusort.formats.dataset import Dataset, Input
from gpusort.formats.parquet.file import ParquetFile
from gpusort.formats.rows import read_arrays, read_records
from gpusort.formats.text.csv import read_csv
from gpusort.formats.text.json import read_json, read_json_lines
from gpusort.formats.text.lines import read_lines
from gpusort.formats.text.records import Records
from gpusort.formats.text.source import Text
from gpusort.spec import FormatName, SortSpec

TEXT_READERS: dict[FormatName, Callable[[Text, SortSpec], Records]] = {
    "csv": read_csv,
    "tsv": partial(read_csv, delimiters="\t"),
    "lines": read_lines,
    "jsonl": read_json_lines,
    "json": read_json,
}


def read_dataset(format_name: FormatName, inputs: Sequence[Input], spec: SortSpec) -> Dataset:
    if format_name == "parquet":
        return ParquetFile(inputs, spec, HostColumn)
    if format_name == "arrow":
        return ArrowFile(inputs, spec, HostColumn)
    if format_name in TEXT_READERS:
        return TEXT_READERS[format_name](load_text(format_name, inputs, spec), spec)
    if format_name == "records":
        return read_records(inputs, spec)
    layouts = read_layouts(inputs, spec)
    return read_arrays(layouts, spec, has_header=format_name == "npy")


def load_text(format_name: FormatName, inputs: Sequence[Input], spec: SortSpec) -> Text:
    return Text(inputs, spec.encoding, allows_bare_cr=format_name in ("csv", "tsv"))
