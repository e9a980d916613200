"""What a job's options mean together."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from gpusort.by import SortKey, TextType, advised_by, find_columns
from gpusort.errors import OptionError
from gpusort.spec.contradictions import contradiction, input_misfit
from gpusort.spec.options import FormatName, JobOptions

SERVICE_ONLY = ("dataset", "name", "priority", "worker_count")


class SortSpec(JobOptions):
    """How to read the input, and what to make of it."""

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
    def has_derived_key(self) -> bool:
        """Such a key needs each row's number before the first row is sorted."""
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
        first = len(self.partition_by or ())  # those have one value in a file
        return slice(first, len(self.group_keys) if self.has_derived_key else None)

    @property
    def sorts_by_every_column(self) -> bool:
        return not self.by and not self.has_derived_key

    def find_keys(
        self, names: Sequence[str], file: str, paths: Sequence[str] = ()
    ) -> list[tuple[int, SortKey]]:
        """All the job's keys in their order, each with its position among a file's columns and then
        the `paths` to its nested values."""
        keys = find_columns(self.named_keys, names, self.descending, file, paths)
        if self.sorts_by_every_column:
            keys += find_columns(None, names, self.descending, file)
        return keys

    def drops_ties_in(self, number: int) -> bool:
        """Whether a row may be dropped because this one of `find_keys` ties with another row's,
        however the two are spelled."""
        if self.group_limit and number < len(self.group_keys):
            return True
        return self.unique and not self.sorts_by_every_column

    def advice(self, found: Sequence[SortKey], number: int, kind: TextType) -> str:
        """For a message: the option that gives this type to one of the keys that were `found`.
        Those of `partition_by` are always text."""
        first, rest = len(self.partition_by or ()), len(self.group_keys)
        if number < rest:
            return advised_by(self.per, found[first:rest], number - first, kind, "per")
        option = "cluster" if self.cluster else "by"
        return advised_by(self.cluster or self.by, found[rest:], number - rest, kind, option)

    def written_columns(
        self, names: Sequence[str], file: str, result_format: FormatName
    ) -> list[int]:
        """The positions among a file's columns of those that the result has, in its order."""
        written = [index for index, _ in find_columns(self.columns, names, False, file)]
        if twice := [index for index, count in Counter(written).items() if count > 1]:
            raise OptionError(f"columns names {names[twice[0]]!r} twice. Name each column once.")
        if self.partition_by and result_format in ("parquet", "arrow"):
            for key in self.partition_by:
                if "." in key.column and not key.matches(names):
                    raise OptionError(
                        f"partition_by names {key.column!r}, which is no whole column of {file!r}. "
                        "The folders of Parquet and Arrow parts stand for columns, and not for "
                        "fields within them. Name a column, or give this key in by."
                    )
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
        """What among the options does not go with an input of this format, if anything."""
        return input_misfit(self, format_name)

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
