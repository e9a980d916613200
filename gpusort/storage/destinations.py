"""Whether a result may go to a place."""

import errno
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import PurePosixPath
from typing import Self

from gpusort.errors import OptionError
from gpusort.spec import SortSpec
from gpusort.storage.disk import pin_folder
from gpusort.storage.parts import UNFINISHED, entries_below, is_part, is_unnumbered_part
from gpusort.storage.place import Entry, Place, all_resolved
from gpusort.storage.sources import Source
from gpusort.storage.tables import delta_table_around


class DestinationExistsError(OptionError):
    pass


@dataclass(frozen=True)
class Destination:
    place: Place  # resolved
    given: str  # as the user wrote it
    in_parts: bool = False
    overwrite: bool = True
    is_partitioned: bool = False  # its parts lie in name=value folders

    @classmethod
    def own(
        cls, given: str | os.PathLike[str], spec: SortSpec, sources: Sequence[Source] = ()
    ) -> Self:
        """For one's own files, which are replaced, as by `sort -o`, unless `overwrite` says no.

        A partitioned folder is replaced only if it says yes. Elsewhere a write adds partitions to
        those that are there, and whoever expects that would lose them.
        """
        place = Place.of(given).resolved()
        if place.is_local and not place.parent.path.is_dir():
            raise OptionError(f"There is no folder {place.parent.url!r} for the output. Create it.")
        overwrite = spec.overwrite
        if "overwrite" not in spec.model_fields_set:
            overwrite = not spec.partition_by
        destination = cls(
            place, os.fspath(given), spec.in_parts, overwrite, bool(spec.partition_by)
        )
        if not destination.is_table_of(sources):
            destination.check_outside_tables()
            destination.check()
        return destination

    @property
    def name(self) -> str:
        """The one that tells the format. A link without a suffix leaves that to its target."""
        return self.given if PurePosixPath(self.given).suffix else self.place.url

    def check(self) -> list[Entry]:
        """That what lies there now may be replaced. Returns that: the file, or the parts."""
        if self.place.is_bucket and not self.in_parts:
            raise OptionError(f"The destination {self.given!r} is a bucket. Name a file in it.")
        if (entry := self.place.entry()) is None:
            return []
        if self.in_parts:
            found = self._parts(entry)
        elif entry.kind == "file":
            found = [entry]
        else:
            raise OptionError(
                f"The destination {self.given!r} is not a regular file. "
                "Name one, or give part_rows."
            )
        if found and not self.overwrite:
            raise self.exists_error()
        return [own for own in found if own.place.name != UNFINISHED]

    def is_table_of(self, sources: Sequence[Source]) -> bool:
        """Then that Delta table is to be rewritten, which has checks and a draft of its own."""
        return any(own.table and own.table.root == self.place for own in sources)

    def check_outside_tables(self) -> None:
        """A table's readers would not see a plain result, and its VACUUM would delete it."""
        if table := delta_table_around(self.place):
            raise OptionError(
                f"The destination {self.given!r} {'is' if table == self.place else 'lies in'} the "
                "folder of a Delta table, whose log would not know the result. Name a place "
                "outside it or, to sort that table, name its folder as source and destination."
            )

    def check_apart(self, sources: Sequence[Source]) -> None:
        """That the result does no harm to these sources, or to a later sort of them."""
        replaced = self.replaced(sources)
        searches = {source.search for source in sources if source.search}
        if self.in_parts:
            if replaced and not self.place.is_local:
                raise OptionError(
                    f"The destination {self.given!r} holds a source. Parts in S3 are replaced one "
                    "by one, so a sort that broke off would lose rows. Name another folder."
                )
            # A folder may be sorted in place, since its parts then replace all that was read.
            others = (search for search in searches if search.root != self.place)
            is_among_sources = any(search.would_enter(self.place) for search in others)
        else:
            is_among_sources = any(source.search for source in replaced) or any(
                search.would_take(self.place) for search in searches
            )
        if is_among_sources:
            raise OptionError(
                f"The destination {self.given!r} is among the sources, as part of their folder or "
                "glob, so a second run would read its own result. Name one outside it."
            )

    def make_parents(self) -> None:
        if self.place.is_local:
            with pin_folder(self.place.parent.path, create=True):
                pass

    def replaced(self, sources: Sequence[Source]) -> list[Source]:
        """Those that are sorted in place."""
        places = all_resolved(own.place for own in sources)
        return list(compress(sources, map(self.place.holds, places)))

    def exists_error(self) -> DestinationExistsError:
        message = f"The destination {self.given!r} exists. Name another, or give overwrite=true"
        if self.is_partitioned:
            message += ", which replaces all its partitions"
        return DestinationExistsError(f"{message}.")

    def _parts(self, folder: Entry) -> list[Entry]:
        if folder.kind != "directory":
            raise OptionError(
                f"The result is a folder of parts, but {self.given!r} is not a folder."
            )
        if self.place.is_local and not os.access(self.place.path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self.place.url)
        entries = list(entries_below(self.place)) if self.is_partitioned else self.place.entries()
        for entry in entries:
            is_ours = is_part(entry) or is_unnumbered_part(entry)
            if not is_ours and entry.place != self.place / UNFINISHED:
                raise OptionError(
                    f"The folder {self.given!r} holds {entry.place.below(self.place)!r}, which is "
                    "no part of an earlier result. Name a new or an empty folder."
                )
        return entries
