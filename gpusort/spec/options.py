"""The declaration of each option, from which the flags and the API's schema are made."""

import re
from collections import Counter
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    field_validator,
)

from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import KeyType

FormatName = Literal[
    "npy", "raw", "records", "parquet", "arrow", "csv", "tsv", "lines", "jsonl", "json"
]
TableFormat = Literal["parquet", "arrow", "csv", "tsv", "jsonl", "json"]
Compression = Literal["none", "gzip", "zstd", "snappy", "lz4", "brotli"]
Priority = Literal["low", "normal", "high"]


DELIMITED_FORMATS = ("csv", "tsv")
TEXT_FORMATS = (*DELIMITED_FORMATS, "lines", "jsonl", "json")
TABLE_FORMATS: tuple[TableFormat, ...] = get_args(TableFormat)

COLUMN_LISTS = ("by", "per", "cluster", "partition_by", "columns")
REPEATABLE = (*COLUMN_LISTS, "source", "dataset")


MOST_WORKERS = 128  # that share one job

_Name = Annotated[str, Field(min_length=1, max_length=4096)]
_DatasetId = Annotated[str, Field(min_length=1, max_length=100)]
_DATE_CODES = "YyqVmbBdeaAHIMSfpzZFT"
_LEAST_PART_BYTES = 2**14  # a smaller Parquet file is mostly its footer


class JobOptions(BaseModel):
    """Each option, with the checks that need no other."""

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
    worker_count: int | None = Field(
        None,
        ge=1,
        le=MOST_WORKERS,
        description="Share the job among so many of a service's workers, or all if there are "
        "fewer. It needs a destination of parts. Default: as many idle ones as pay off.",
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
