"""File formats: which one a file has. Each has a module, which loads when it is needed."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from gpusort.errors import InputError, OptionError
from gpusort.formats import binary, compression, npy, raw
from gpusort.formats.input import HEAD_BYTES as HEAD_BYTES
from gpusort.formats.input import Input
from gpusort.formats.layout import Layout, check_alike
from gpusort.parallel import in_parallel
from gpusort.spec import FormatName, SortSpec

_MAGIC: dict[bytes, FormatName] = {
    npy.MAGIC: "npy",
    b"PAR1\x15": "parquet",  # with its first Thrift field, since text may begin with PAR1
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",  # a stream
}
# The first of each format is its result's.
_SUFFIXES: dict[FormatName, tuple[str, ...]] = {
    "npy": (".npy",),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".stream", ".feather", ".ipc"),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "lines": (".txt", ".log"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
}
_MEDIA_TYPES: dict[str, FormatName] = {
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.arrow.stream": "arrow",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "text/plain": "lines",
    "application/jsonl": "jsonl",
    "application/x-ndjson": "jsonl",
    "application/json": "json",
}


def choose_format(spec: SortSpec, head: bytes, name: str, media_type: str = "") -> FormatName:
    """From the options, the first HEAD_BYTES unpacked bytes, the name, or else the media type."""
    found = (
        spec.implied_format
        or _by_magic(head)
        or format_by_suffix(name)
        or _MEDIA_TYPES.get(media_type.partition(";")[0].strip().lower())
        or ("csv" if spec.named_keys else None)
    )
    if found is None:
        raise OptionError(
            f"Cannot tell the format of {name!r}. Give it, such as format=csv or format=lines, "
            "or, for bare binary values, their dtype, such as dtype=uint64."
        )
    if misfit := spec.misfit(found):
        raise OptionError(f"{name!r} is read as {found}, but {misfit}.")
    return found


def format_suffix(name: str) -> str:
    """The last one, or that before a compression's."""
    path = PurePosixPath(name.lower())
    return PurePosixPath(path.stem).suffix if path.suffix in compression.SUFFIXES else path.suffix


def format_by_suffix(name: str) -> FormatName | None:
    suffix = format_suffix(name)
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def check_belongs(format_name: FormatName, spec: SortSpec, source: Input) -> None:
    """For an input after the first. Read as text, a binary file would only be shuffled."""
    own = spec.implied_format or _by_magic(_unpacked_head(spec, source))
    if own not in (None, format_name):
        raise InputError(
            f"{source.name!r} is {own}, but the first input is {format_name}. "
            "Convert all inputs to one format."
        )


def check_is_text(head: bytes, name: str) -> None:
    """By its first unpacked bytes, whatever the options say. Its lines would only be shuffled."""
    binary.refuse_unread_format(head, name)
    if (own := _by_magic(head)) and b"\0" in head:
        raise InputError(f"{name!r} is {own}, which is not text. Leave format out.")


def _by_magic(head: bytes) -> FormatName | None:
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)


def compression_of(spec: SortSpec, head: bytes, name: str) -> str | None:
    """Bare binary data can begin with any bytes, so there only the name counts."""
    if spec.implied_format in ("raw", "records"):
        return compression.SUFFIXES.get(PurePosixPath(name.lower()).suffix)
    binary.refuse_unread_format(head, name)
    return compression.compression_of(head)


def read_head(source: Input) -> bytes:
    if source.head is not None:
        return source.head
    return source.read(0, HEAD_BYTES)


def format_of(spec: SortSpec, source: Input, media_type: str = "") -> FormatName:
    return choose_format(spec, _unpacked_head(spec, source), source.name, media_type)


def _unpacked_head(spec: SortSpec, source: Input) -> bytes:
    head = read_head(source)
    codec = compression_of(spec, head, source.name)
    return next(iter(compression.Blocks(source, codec, HEAD_BYTES)), b"") if codec else head


def read_layouts(inputs: Sequence[Input], spec: SortSpec) -> list[Layout]:
    """Of `npy` or `raw` inputs."""

    def layout_of(source: Input) -> Layout:
        return raw.read_layout(source, spec.dtype) if spec.dtype else npy.read_layout(source)

    layouts = in_parallel(layout_of, inputs, inputs[0].reads_at_once)
    check_alike(layouts)
    return layouts


def usual_suffix(format_name: FormatName) -> str:
    return _SUFFIXES.get(format_name, (".bin",))[0]
