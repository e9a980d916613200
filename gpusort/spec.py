"""A job's options: the same names in Python, on the command line and over HTTP."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self, TypeVar, get_args

import numpy as np
from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticSerializationError

from gpusort.by import SortKey, find_columns
from gpusort.contradictions import contradiction
from gpusort.errors import InputError, OptionError
from gpusort.keys import KeyType

FormatName = Literal[
    "npy", "raw", "records", "parquet", "arrow", "csv", "tsv", "lines", "jsonl", "json"
]
TableFormat = Literal["parquet", "arrow", "csv", "tsv", "jsonl", "json"]
Compression = Literal["none", "gzip", "zstd", "snappy", "lz4", "brotli"]
Priority = Literal["low", "normal", "high"]
Options = TypeVar("Options", bound=BaseModel)

COLUMN_LISTS = ("by", "per", "cluster", "partition_by", "columns")
REPEATABLE = (*COLUMN_LISTS, "source", "dataset")
SERVICE_ONLY = ("dataset", "name", "priority")

_Name = Annotated[str, Field(min_length=1, max_length=4096)]
_DatasetId = Annotated[str, Field(min_length=1, max_length=100)]
_DATE_CODES = "YyqmbBdeaAHIMSfpzZFT"
_DELIMITED = ("csv", "tsv")
TEXT_FORMATS = (*_DELIMITED, "lines", "jsonl", "json")
_FORMATS_OF_OPTION = {
    **dict.fromkeys(("record_size", "key_offset", "key_size"), ("records",)),
    "dtype": ("raw",),
    **dict.fromkeys(("delimiter", "quote"), _DELIMITED),
    "header": (*_DELIMITED, "lines"),
    "skip_rows": (*_DELIMITED, "lines", "jsonl"),
    **dict.fromkeys(("encoding", "decimal", "date_format", "first_year"), TEXT_FORMATS),
}
READING_OPTIONS = ("by", "format", *_FORMATS_OF_OPTION)
TABLE_FORMATS: tuple[TableFormat, ...] = get_args(TableFormat)
_TABLE_OPTIONS = ("output_format", "columns", "partition_by")

_LEAST_PART_BYTES = 2**14  # a smaller Parquet file is mostly its footer
_NEAR = 0.7  # how alike an unknown option must be to a known one, for that to be suggested


class SortSpec(BaseModel):
    """How to read the input, and what to make of it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    by: tuple[SortKey, ...] | None = Field(
        None,
        description="The keys, such as day:desc,name. Each is a column's name or 0-based position, "
        "or a path such as user.town, with any of the modifiers asc, desc, nulls-first, "
        "nulls-last, nocase, natural, size, length and text, and in text also number or date. "
        "Default: every column.",
    )
    per: tuple[SortKey, ...] | None = Field(
        None,
        description="Columns that group the rows. They lead the order, and limit counts within "
        "each group.",
    )
    cluster: tuple[SortKey, ...] | None = Field(
        None,
        description="In place of by: two to eight columns, ordered along a Hilbert curve, so that "
        "a query on any of them can skip row groups.",
    )
    shuffle: int | None = Field(
        None, ge=-(2**63), lt=2**64, description="In place of by: the seed of a random order."
    )
    format: FormatName | None = Field(
        None, description="The input's format. Default: from its first bytes, else its name."
    )
    dtype: str | None = Field(
        None,
        description="The NumPy dtype of a raw input, such as uint64 or >f4. Implies format=raw.",
        examples=["uint64"],
    )
    descending: bool = Field(
        False, description="Largest first, for keys that do not say. NaN and nulls stay last."
    )
    unique: bool = Field(False, description="Keep only the first row of each distinct key.")
    limit: int | None = Field(
        None, ge=0, description="Keep only the first so many rows: of each group, with per."
    )
    output: Literal["sorted", "indices", "check"] = Field(
        "sorted",
        description="The sorted data; the permutation as an int64 .npy; or, with check, JSON that "
        "says whether the input is in order already.",
    )
    output_format: TableFormat | None = Field(
        None,
        description="Convert a table to parquet, arrow, csv, tsv, jsonl or json. Default: what "
        "the destination's suffix names, else the input's format.",
    )
    compression: Compression | None = Field(
        None,
        description="none, gzip or zstd, or one of Parquet's or Arrow's own codecs. Default: from "
        "a .gz or .zst suffix; in Parquet and Arrow the input's, or zstd when converting.",
    )
    columns: tuple[SortKey, ...] | None = Field(
        None, description="Keep only these columns, in this order. Keys need not be among them."
    )
    row_group_rows: int | None = Field(
        None,
        ge=1,
        description="The most rows in a Parquet row group or an Arrow record batch. Default: like "
        "the first input's.",
    )
    source: tuple[_Name, ...] | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description="In place of an upload: a file, a folder or a glob, as a path or an s3:// URL "
        "under one of the service's --allow-path. It may be repeated.",
    )
    dataset: tuple[_DatasetId, ...] | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description="In place of an upload: the id of a service's dataset. It may be repeated.",
    )
    destination: _Name | None = Field(
        None, description="In place of a download: where the result is written, named likewise."
    )
    overwrite: bool = Field(False, description="Let a service replace an existing destination.")
    part_rows: int | None = Field(
        None,
        ge=1,
        description="Make the destination a folder of files part-00000.EXT and so on, in order, "
        "each of at most so many rows.",
    )
    part_bytes: ByteSize | None = Field(
        None, description="Like part_rows, by the size of each written file, such as 256MiB."
    )
    partition_by: tuple[SortKey, ...] | None = Field(
        None,
        description="Make the destination a folder of name=value folders, each with its own "
        "ordered parts. These columns lead the order.",
    )
    device_count: int | None = Field(
        None,
        ge=1,
        description="Use this many devices, or all if there are fewer. "
        "Default: as many as pay off.",
    )
    baseline: bool = Field(
        False,
        description="Measure the scaling efficiency by running again on the fewest devices.",
    )
    name: str | None = Field(
        None,
        min_length=1,
        max_length=255,
        description="What a service calls the job. Default: the first file's name.",
    )
    priority: Priority = Field(
        "normal",
        description="low, normal or high, among your own queued jobs. Default: normal.",
    )

    record_size: int | None = Field(
        None,
        ge=1,
        le=2**30,
        description="The bytes in a record. Implies format=records. Default: 100.",
    )
    key_offset: int | None = Field(None, ge=0, description="Where its key begins. Default: 0.")
    key_size: int | None = Field(None, ge=1, description="The bytes in its key. Default: 10.")

    delimiter: str | None = Field(
        None,
        description="Between a row's cells: one character, or tab. Default: from the top rows.",
    )
    quote: Literal["double", "backslash", "none"] | None = Field(
        None,
        description="How a quoted cell holds a quote: double or backslash. With none, quotes are "
        "ordinary characters. Default: from the whole text.",
    )
    header: bool | None = Field(
        None,
        description="Whether a header row stays on top. Default: true, but false for lines. A "
        "table whose first row looks like the others must say.",
    )
    skip_rows: int | None = Field(None, ge=0, description="Lines that stay on top, unread.")
    encoding: str | None = Field(
        None, description="Such as utf-16. Default: the bytes are compared as they are."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, a point or a comma. Default: from the column."
    )
    date_format: str | None = Field(
        None, description="How dates are written, in strptime's codes, such as %d/%m/%Y."
    )
    first_year: int | None = Field(
        None,
        ge=1000,
        le=9900,
        description="The earliest year that two digits stand for: with 1930, 59 is 1959 and 29 is "
        "2029. Default: 1969, unless the column's years speak against it.",
    )

    @property
    def implied_format(self) -> FormatName | None:
        if self.format or self.dtype:
            return self.format or "raw"
        is_records = (self.record_size, self.key_offset, self.key_size) != (None, None, None)
        return "records" if is_records else None

    @property
    def names_its_input(self) -> bool:
        """Then the job takes no upload."""
        return bool(self.source or self.dataset)

    @property
    def keeps_all(self) -> bool:
        return not self.unique and self.limit is None

    @property
    def group_limit(self) -> int | None:
        """The `limit`, if it counts within groups and leaves some rows."""
        return self.limit if self.per and self.limit else None

    @property
    def total_limit(self) -> int | None:
        return None if self.group_limit else self.limit

    @property
    def needs_row_numbers(self) -> bool:
        """Before the first row is sorted."""
        return bool(self.cluster) or self.shuffle is not None

    @property
    def in_parts(self) -> bool:
        """Then the destination is a folder."""
        return bool(self.part_rows or self.part_bytes or self.partition_by)

    @property
    def group_keys(self) -> tuple[SortKey, ...]:
        """Those that lead the order."""
        # A folder is named as its value is spelled, so 01 and 1 must not be one.
        folders = [
            SortKey(column=key.column, modifiers=("text",)) for key in self.partition_by or ()
        ]
        return (*folders, *(self.per or ()))

    @property
    def named_keys(self) -> tuple[SortKey, ...]:
        return (*self.group_keys, *(self.by or self.cluster or ()))

    @property
    def ordering_keys(self) -> slice:
        """Those of `find_keys` by whose values the rows of one file are in order."""
        has_other_order = self.cluster or self.shuffle is not None
        first = len(self.partition_by or ())  # those have one value in a file
        return slice(first, len(self.group_keys) if has_other_order else None)

    @property
    def sorts_by_every_column(self) -> bool:
        return not self.by and not self.cluster and self.shuffle is None

    def find_keys(
        self, names: Sequence[str], file: str, paths: Sequence[str] = ()
    ) -> list[tuple[int, SortKey]]:
        """All the job's keys in their order, each with its position among a file's columns and then
        the `paths` to its nested values."""
        keys = find_columns(self.named_keys, names, self.descending, file, paths)
        if self.sorts_by_every_column:
            keys += find_columns(None, names, self.descending, file)
        return keys

    def written_columns(
        self, names: Sequence[str], file: str, result_format: FormatName
    ) -> list[int]:
        """The positions among a file's columns of those that the result has, in its order."""
        written = [index for index, _ in find_columns(self.columns, names, False, file)]
        if twice := [index for index, count in Counter(written).items() if count > 1]:
            raise OptionError(f"columns names {names[twice[0]]!r} twice. Name each column once.")
        if self.partition_by and result_format in ("parquet", "arrow"):
            in_paths = {index for index, _ in find_columns(self.partition_by, names, False, file)}
            written = [index for index in written if index not in in_paths]
            if not written:
                raise OptionError(
                    "partition_by leaves no column for the files, since its columns are in the "
                    "folders' names. Keep another column, or partition by fewer."
                )
        return written

    @property
    def record_layout(self) -> tuple[int, int, int]:
        """The record's size, and its key's offset and size. The Sort Benchmark's by default."""
        return self.record_size or 100, self.key_offset or 0, self.key_size or 10

    def check_without_service(self) -> None:
        for option in SERVICE_ONLY:
            if getattr(self, option) != SortSpec.model_fields[option].default:
                raise OptionError(
                    f"The option {option} is for a job on a service. Leave it out, or sort through "
                    "one, with gpusort.Client or --server."
                )

    def misfit(self, format_name: FormatName) -> str | None:
        """What among the options does not go with this format, if anything."""
        for option, fitting in _FORMATS_OF_OPTION.items():
            if getattr(self, option) is not None and format_name not in fitting:
                return f"{option} is for {', '.join(fitting)}; leave {option} out"
        for option in _TABLE_OPTIONS:
            if getattr(self, option) is not None and format_name not in TABLE_FORMATS:
                return f"{option} is for {', '.join(TABLE_FORMATS)}; leave {option} out"
        # In a table, text has an ordered dictionary sort by its values.
        known = (None, "size", "text") if format_name in TABLE_FORMATS else (None, "size")
        typed = [key.text_type for key in self.named_keys if key.text_type not in known]
        if typed and format_name not in TEXT_FORMATS:
            return f"the modifier {typed[0]} is for text formats; leave it out"
        return None

    @field_validator(*COLUMN_LISTS, mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        if given is None:
            return None
        items = given if isinstance(given, list | tuple) else [given]
        if not items:
            raise ValueError("it names no column; name one, or leave the option out")
        return [
            key for item in items for key in (item.split(",") if isinstance(item, str) else [item])
        ]

    @field_validator("cluster", "partition_by", "columns")
    @classmethod
    def _names_each_once(cls, keys: tuple[SortKey, ...] | None) -> tuple[SortKey, ...] | None:
        counts = Counter(key.column for key in keys or ())
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"it names {repeated[0]!r} twice; name each column once")
        return keys

    @field_validator("cluster")
    @classmethod
    def _spans_a_space(cls, keys: tuple[SortKey, ...] | None) -> tuple[SortKey, ...] | None:
        if keys is not None and not 2 <= len(keys) <= 8:
            raise ValueError("name two to eight columns; for a single one, use by")
        return keys

    @field_validator("columns", "partition_by")
    @classmethod
    def _has_no_modifiers(cls, keys: tuple[SortKey, ...] | None) -> tuple[SortKey, ...] | None:
        if any(key.modifiers for key in keys or ()):
            raise ValueError("it takes only names and positions; modifiers belong in by")
        return keys

    @field_validator("part_bytes")
    @classmethod
    def _holds_some_rows(cls, size: ByteSize | None) -> ByteSize | None:
        if size is not None and size < _LEAST_PART_BYTES:
            raise ValueError("give a size of at least 16KiB, such as 256MiB")
        return size

    @field_validator("source", "dataset", mode="before")
    @classmethod
    def _one_or_more(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("delimiter")
    @classmethod
    def _is_one_byte(cls, given: str | None) -> str | None:
        given = "\t" if given in ("tab", r"\t") else given
        if given is not None and (len(given) != 1 or not given.isascii() or given in '"\r\n'):
            raise ValueError("give one ASCII character other than a quote or a line end, or tab")
        return given

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            "a".encode("utf-8" if name is None else name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is unknown; use one such as utf-16 or cp1252") from None
        return name

    @field_validator("date_format")
    @classmethod
    def _has_known_codes(cls, given: str | None) -> str | None:
        if given is not None:
            codes = set(re.findall("%.?", given)) - {"%%"}
            known = [f"%{letter}" for letter in _DATE_CODES]
            if not codes or codes.difference(known):
                raise ValueError(f"write it as in %d/%m/%Y, with the codes {' '.join(known)}")
        return given

    @field_validator("dtype")
    @classmethod
    def _is_sortable(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                KeyType(np.dtype(name))
            except InputError:
                raise
            except (TypeError, ValueError, SyntaxError):
                raise ValueError(
                    f"{name!r} is not a NumPy dtype; use one such as uint64, int32 or >f4"
                ) from None
        return name

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if message := contradiction(self):
            raise ValueError(message)
        if self.format == "raw" and self.dtype is None:
            raise ValueError("format=raw needs a dtype; add one, such as dtype=uint64")
        if (known := self.implied_format) and (misfit := self.misfit(known)):
            raise ValueError(f"The format is {known}, but {misfit}")
        size, offset, key_size = self.record_layout
        if offset + key_size > size:
            raise ValueError(
                f"A key of {key_size} bytes at offset {offset} does not fit in a record of {size}; "
                "check key_size, key_offset and record_size"
            )
        return self


def parse_spec(options: Mapping[str, object]) -> SortSpec:
    return parse_options(SortSpec, options)


def parse_options(model: type[Options], options: Mapping[str, object]) -> Options:
    """Check options that came from a user. Raises OptionError."""
    try:
        parsed = model.model_validate(options)
        parsed.model_dump_json()
        return parsed
    except PydanticSerializationError:
        raise OptionError("An option holds half a surrogate pair. Send valid Unicode.") from None
    except ValidationError as error:
        faults = (_explain(fault, list(model.model_fields)) for fault in error.errors())
        raise OptionError(" ".join(faults)) from None


def _explain(fault: ErrorDetails, known: list[str]) -> str:
    option = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        if alike := difflib.get_close_matches(option, known, n=1, cutoff=_NEAR):
            return f"Unknown option {option!r}. Did you mean {alike[0]!r}?"
        return f"Unknown option {option!r}. The options are {', '.join(known)}."
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"Bad option {option!r}: {reason}." if option else f"{reason}."
