"""Which of a file's columns are decoded, and as what."""

from collections.abc import Collection

from gpusort.formats.parquet import nesting
from gpusort.formats.parquet.file_schema import FileSchema
from gpusort.formats.parquet.leaves import find_leaves
from gpusort.formats.table_result import without_values


class Projection:
    """In its `schema`, the `coded` columns are dictionaries, and those that are not `wanted` are
    nulls, which cost nothing."""

    def __init__(
        self,
        file: FileSchema,
        wanted: Collection[str],
        coded: Collection[str] = (),
        with_strings: Collection[str] = (),
    ) -> None:
        """The columns `with_strings` have plain strings once all inputs are joined, so a dictionary
        of this file in one of them is measured as the strings that it stands for."""
        names = file.arrow.names
        self.columns = [column for column, name in enumerate(names) if name in wanted]
        self.coded_leaves = [file.leaves_of[i][0] for i in self.columns if names[i] in coded]
        whole = file.with_codes(self.coded_leaves)
        self.schema = without_values(whole, set(self.columns))
        leaves = find_leaves(whole, file.shown)
        self.leaves = [
            leaves[number].as_strings() if names[i] in with_strings else leaves[number]
            for i in self.columns
            for number in file.leaves_of[i]
        ]
        self.is_nested = any(nesting.child_fields(kind) for kind in self.schema.types)
