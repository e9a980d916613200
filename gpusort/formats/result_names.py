"""What the name of a result promises: its format, and its compression."""

from pathlib import PurePosixPath

from gpusort.errors import OptionError
from gpusort.formats import (
    compression,
    format_by_suffix,
    format_suffix,
    result_format,
    usual_suffix,
)
from gpusort.spec import TEXT_FORMATS, FormatName, SortSpec

_TABLE_FORMATS = ("parquet", "arrow", "csv", "tsv", "jsonl", "json")
_UNWRITTEN_COMPRESSIONS = (".7z", ".br", ".bz2", ".lz4", ".lzma", ".xz", ".zip")
_USUAL_SUFFIXES = {"gzip": ".gz", "zstd": ".zst"}


def check_result_name(name: str, format_name: FormatName, spec: SortSpec, input_name: str) -> None:
    """Refuse a name that would make a reader take the result for something else."""
    if (suffix := PurePosixPath(name.lower()).suffix) in _UNWRITTEN_COMPRESSIONS:
        raise OptionError(
            f"The result is to be called {name!r}, but only gzip and zstd are written. "
            f"End its name in .gz or .zst, or leave {suffix} out."
        )
    named, written = format_by_suffix(name), result_format(spec, format_name)
    if named not in _TABLE_FORMATS or named == written:
        return
    if spec.output == "sorted":
        has_own_suffix = format_suffix(name) == format_suffix(input_name)
        # Lines can be those of any text, and cells between tabs are TSV under any option.
        is_such_text = format_name == "lines" and named in TEXT_FORMATS
        if has_own_suffix or is_such_text or (named == "tsv" and spec.delimiter == "\t"):
            return
    cure = f"End its name in {usual_suffix(written)}"
    if named in TEXT_FORMATS and written in TEXT_FORMATS:
        cure += f" or, if the input is {named}, give format={named}"
    raise OptionError(
        f"The result is {written}, but its name {name!r} says {named}, and a sort does not "
        f"convert. {cure}."
    )


def result_compression(name: str, format_name: FormatName) -> str | None:
    suffix = PurePosixPath(name.lower()).suffix
    # As in pandas's manual, x.parquet.gzip is a plain Parquet file that is compressed within.
    if format_name == "parquet" and suffix not in _USUAL_SUFFIXES.values():
        return None
    return compression.SUFFIXES.get(suffix)


def part_suffix(format_name: FormatName, codec: str | None) -> str:
    return usual_suffix(format_name) + (_USUAL_SUFFIXES[codec] if codec else "")
