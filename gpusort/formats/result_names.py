"""A result's format and compression, from the options and from its name, which must not lie."""

from pathlib import PurePosixPath
from typing import NamedTuple

from gpusort.errors import OptionError
from gpusort.formats import compression, format_by_suffix, format_suffix, usual_suffix
from gpusort.spec import (
    OWN_CODECS,
    TABLE_FORMATS,
    TEXT_FORMATS,
    FormatName,
    SortSpec,
    result_misfit,
)

_UNWRITTEN_COMPRESSIONS = (".7z", ".br", ".bz2", ".lz4", ".lzma", ".xz", ".zip")
_USUAL_SUFFIXES = {"gzip": ".gz", "zstd": ".zst"}
_FORMAT_OF_OUTPUT: dict[str, FormatName] = {"indices": "npy", "check": "json"}


class ResultForm(NamedTuple):
    format: FormatName
    compression: str | None = None  # of the whole file, unlike Parquet's and Arrow's own

    @property
    def suffix(self) -> str:
        return usual_suffix(self.format) + _USUAL_SUFFIXES.get(self.compression or "", "")


def settle_result(
    spec: SortSpec, input_format: FormatName, input_name: str, name: str = ""
) -> tuple[SortSpec, ResultForm]:
    """The options, with the defaults that the result's `name` gives them; and what it will be."""
    written = _format(spec, input_format, input_name, name)
    if misfit := result_misfit(spec, written):
        raise OptionError(f"{misfit}.")
    is_converted = spec.output == "sorted" and written != input_format
    outer, inner = _compressions(spec, written, name, is_converted=is_converted)
    defaults = {
        "output_format": written if is_converted else spec.output_format,
        "compression": inner if written in OWN_CODECS else outer,
        "destination": name or None,
    }
    return spec.model_copy(update=defaults), ResultForm(written, outer)


def names_a_stream(name: str | None) -> bool:
    """Rows that are converted to Arrow become an IPC stream under such a name, and else a file."""
    return format_suffix(name or "") in (".arrows", ".stream")


def _format(spec: SortSpec, input_format: FormatName, input_name: str, name: str) -> FormatName:
    written = _FORMAT_OF_OUTPUT.get(spec.output) or spec.output_format or input_format
    named = format_by_suffix(name)
    if named is None or named not in TABLE_FORMATS or named == written:
        return written
    if spec.output == "sorted" and written == input_format:
        has_own_suffix = format_suffix(name) == format_suffix(input_name)
        # Lines can be those of any text, and cells between tabs are TSV under any option.
        is_such_text = input_format == "lines" and named in TEXT_FORMATS
        if has_own_suffix or is_such_text or (named == "tsv" and spec.delimiter == "\t"):
            return written
    cure = f"End its name in {usual_suffix(written)}"
    if spec.output == "sorted" and spec.output_format is None:
        if input_format in TABLE_FORMATS:
            return named
        cure = f"Only tables are converted. {cure}"
        if input_format == "lines":
            cure += " or, if the lines are a table, give its format, such as format=csv"
    elif spec.output_format:
        cure += f", or sort with output_format={named}"
    raise OptionError(f"The result is {written}, but its name {name!r} says {named}. {cure}.")


def _compressions(
    spec: SortSpec, written: FormatName, name: str, *, is_converted: bool
) -> tuple[str | None, str | None]:
    """That of the whole file; and that within a Parquet or Arrow file, or None for the input's."""
    suffix, given = PurePosixPath(name.lower()).suffix, spec.compression
    if suffix in _UNWRITTEN_COMPRESSIONS:
        raise OptionError(
            f"The result is to be called {name!r}, but only gzip and zstd are written. "
            f"End its name in .gz or .zst, or leave {suffix} out."
        )
    named = compression.SUFFIXES.get(suffix)
    if named and given not in (None, named):
        raise OptionError(
            f"The result's name {name!r} says {named}, but compression is {given}. "
            f"Leave out {suffix} or compression."
        )
    if written not in OWN_CODECS:
        return named or (None if given == "none" else given), None
    # As in pandas's manual, x.parquet.gzip is a plain Parquet file that is compressed within.
    if named and written == "parquet" and suffix not in _USUAL_SUFFIXES.values():
        return None, named if is_converted else given
    return named, given or ("zstd" if is_converted else None)
