"""The formats whose rows are read into memory whole."""

from collections.abc import Callable, Sequence
from functools import partial

from gpusort.formats.arrow import ArrowFile
from gpusort.formats.columns import HostColumn
from gpusort.formats.dataset import Dataset, Input
from gpusort.formats.parquet.file import ParquetFile
from gpusort.formats.rows import RowFiles
from gpusort.formats.text.csv import Csv
from gpusort.formats.text.dialect import Dialect
from gpusort.formats.text.json import JsonArray, JsonLines
from gpusort.formats.text.lines import Lines
from gpusort.formats.text.records import Records
from gpusort.formats.text.source import Content, Text
from gpusort.spec import FormatName, SortSpec

DIALECTS: dict[FormatName, Callable[[Text, SortSpec], Dialect]] = {
    "csv": Csv,
    "tsv": partial(Csv, delimiters="\t"),
    "lines": Lines,
    "jsonl": JsonLines,
    "json": JsonArray,
}


def read_dataset(format_name: FormatName, inputs: Sequence[Input], spec: SortSpec) -> Dataset:
    if format_name == "parquet":
        return ParquetFile(inputs, spec, HostColumn)
    if format_name == "arrow":
        return ArrowFile(inputs, spec, HostColumn)
    if format_name in DIALECTS:
        return read_text(format_name, load_text(format_name, inputs, spec), spec)
    return RowFiles(format_name, inputs, spec).read()


def load_text(format_name: FormatName, inputs: Sequence[Input], spec: SortSpec) -> Text:
    return text_of(format_name, [Content.read(source, spec.encoding) for source in inputs])


def text_of(format_name: FormatName, contents: Sequence[Content]) -> Text:
    return Text(contents, allows_bare_cr=format_name in ("csv", "tsv"))


def read_text(format_name: FormatName, text: Text, spec: SortSpec) -> Records:
    return DIALECTS[format_name](text, spec).read(text)
