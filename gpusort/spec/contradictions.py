"""Options that cannot go with each other, or with a format."""

from gpusort.spec.options import (
    DELIMITED_FORMATS,
    TABLE_FORMATS,
    TEXT_FORMATS,
    FormatName,
    JobOptions,
)

_FORMATS_OF_OPTION = {
    **dict.fromkeys(("record_size", "key_offset", "key_size"), ("records",)),
    "dtype": ("raw",),
    **dict.fromkeys(("delimiter", "quote"), DELIMITED_FORMATS),
    "header": (*DELIMITED_FORMATS, "lines"),
    "skip_rows": (*DELIMITED_FORMATS, "lines", "jsonl"),
    **dict.fromkeys(("encoding", "decimal", "date_format", "first_year"), TEXT_FORMATS),
}
READING_OPTIONS = ("by", "format", *_FORMATS_OF_OPTION)
_TABLE_OPTIONS = ("output_format", "columns", "partition_by")

_ONE_OF = (
    ("by", "cluster", "shuffle"),  # each is a whole order
    ("part_rows", "part_bytes"),
)
# The formats that compress within a file, and have row groups. Any other is compressed as a whole.
OWN_CODECS = {
    "parquet": ("none", "snappy", "gzip", "zstd", "lz4", "brotli"),
    "arrow": ("none", "lz4", "zstd"),
}
_FILE_CODECS = ("none", "gzip", "zstd")
_SHAPING_ROWS = ("output_format", "columns", "partition_by", "row_group_rows")
_NOT_WITH_OUTPUT = {
    "sorted": (),
    "indices": _SHAPING_ROWS,
    "check": (
        *_SHAPING_ROWS,
        *("compression", "part_rows", "part_bytes", "limit", "cluster", "shuffle", "baseline"),
    ),
}


def contradiction(spec: JobOptions) -> str | None:
    """The first that these options have, with its cure."""
    defaults = JobOptions.model_fields

    def given(*options: str) -> list[str]:
        return [own for own in options if getattr(spec, own) != defaults[own].default]

    if spec.source and spec.dataset:
        return "The job has both a source and a dataset; give only one of them"
    for options in _ONE_OF:
        if len(rivals := given(*options)) > 1:
            return f"{rivals[0]} and {rivals[1]} contradict each other; give only one of them"
    if unused := given(*_NOT_WITH_OUTPUT[spec.output]):
        return f"{unused[0]} does not go with output={spec.output}; leave one of them out"
    if (spec.worker_count or 1) > 1 and not given("part_rows", "part_bytes", "partition_by"):
        return (
            "Workers cannot share one file, so worker_count needs a destination of parts; "
            "give part_rows, part_bytes or partition_by too"
        )
    if spec.shuffle is not None and spec.unique:
        return "unique needs keys, and shuffle has none; drop the duplicates in a job of its own"
    if (order := given("cluster", "shuffle")) and spec.descending:
        return f"The order of {order[0]} has no direction; leave descending out"
    return result_misfit(spec, spec.output_format) if spec.output_format else None


def input_misfit(spec: JobOptions, format_name: FormatName) -> str | None:
    """The first option that an input of this format cannot follow, with its cure."""
    for option, fitting in _FORMATS_OF_OPTION.items():
        if getattr(spec, option) is not None and format_name not in fitting:
            return f"{option} is for {', '.join(fitting)}; leave {option} out"
    for option in _TABLE_OPTIONS:
        if getattr(spec, option) is not None and format_name not in TABLE_FORMATS:
            return f"{option} is for {', '.join(TABLE_FORMATS)}; leave {option} out"
    # In a table, text has an ordered dictionary sort by its values.
    known = (None, "size", "text") if format_name in TABLE_FORMATS else (None, "size")
    keys = (*(spec.per or ()), *(spec.by or spec.cluster or ()))
    typed = [key.text_type for key in keys if key.text_type not in known]
    if typed and format_name not in TEXT_FORMATS:
        return f"the modifier {typed[0]} is for text formats; leave it out"
    return None


def result_misfit(spec: JobOptions, result_format: str) -> str | None:
    """The first option that a result of this format cannot follow, with its cure."""
    codecs = OWN_CODECS.get(result_format, _FILE_CODECS)
    if spec.compression not in (None, *codecs):
        return (
            f"The result is {result_format}, which has no compression {spec.compression}; "
            f"choose among {', '.join(codecs)}"
        )
    if spec.row_group_rows and result_format not in OWN_CODECS:
        return (
            f"The result is {result_format}, but row_group_rows is for parquet and arrow; "
            "leave it out, or give one of those as output_format"
        )
    return None
