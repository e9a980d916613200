"""The walk through the folders that one source stands for."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from gpusort import hive
from gpusort.errors import InputError
from gpusort.formats.input import SourceChangedError
from gpusort.parallel import in_parallel
from gpusort.storage.globs import Glob, State
from gpusort.storage.parts import PART_NAME, UNFINISHED
from gpusort.storage.place import Entry, Place
from gpusort.storage.tables import marked_table_kind, table_kind

_S3_LISTINGS_AT_ONCE = 16

# Takes a place and a name for it, and gives where it leads, or raises if that is not allowed.
Confine: TypeAlias = Callable[[Place, str], Place]


class Found(NamedTuple):
    steps: tuple[str, ...]  # from the search's root, with the file's own name
    entry: Entry


class _Folder(NamedTuple):
    place: Place  # resolved
    steps: tuple[str, ...]
    state: State
    above: tuple[Place, ...] = ()
    refusal: InputError | None = None  # for any file that is taken from it, or from below it


class Search:
    """Once it has run, it also knows what it left out, and what another run would take."""

    def __init__(
        self, source: str, root: Place, prefix: str, glob: Glob, confine: Confine | None
    ) -> None:
        """The `root` is resolved. The `prefix` is what the user's `source` calls it."""
        self.root, self._source, self._prefix = root, source, prefix
        self._glob, self._confine = glob, confine
        self.skipped = 0  # subfolders
        self._visited: list[_Folder] = []
        self._parts_seen: dict[Place, list[str]] = {}

    def run(self) -> list[Found]:
        """The files, in name order."""
        found: list[Found] = []
        level = [_Folder(self.root, (), self._glob.start)]
        threads = 1 if self.root.is_local else _S3_LISTINGS_AT_ONCE
        while level:
            listings = in_parallel(Place.entries, [folder.place for folder in level], threads)
            deeper: list[_Folder] = []
            for listed, entries in zip(level, listings, strict=True):
                folder = listed._replace(refusal=listed.refusal or self._refusal(listed, entries))
                self._visited.append(folder)
                found += self._files(folder, entries)
                deeper += self._subfolders(folder, entries)
                if parts := _part_names(entries):
                    self._parts_seen[folder.place] = parts
            level = deeper
        if not found and (refusal := self._visited[0].refusal):
            raise refusal
        return sorted(found, key=attrgetter("steps"))

    def name_of(self, steps: Sequence[str]) -> str:
        return self._prefix + "/".join(steps) if steps else self._prefix.rstrip("/") or "."

    def check_parts_unchanged(self) -> None:
        """Another sort may have replaced them between the listing and their files' versions."""
        for folder, parts in self._parts_seen.items():
            if folder.is_local and parts != _part_names(folder.entries()):
                raise SourceChangedError.of(self._source, "replaced")
        # In S3 one listing has the versions too, but each subfolder takes another.
        if not self.root.is_local and len(self._visited) > 1 and (self.root / UNFINISHED).entry():
            raise SourceChangedError.of(self._source, "replaced")

    def would_take(self, file: Place) -> bool:
        """If there were a file at this resolved place."""
        return any(self._glob.takes(state, file.name) for state in self._states_in(file.parent))

    def would_enter(self, folder: Place) -> bool:
        return any(self._states_in(folder))

    def _states_in(self, place: Place) -> Iterator[State]:
        """From each of the folders above it, since links may lead to one by several ways."""
        for folder in self._visited:
            if folder.place.holds(place):
                state = folder.state
                for step in filter(None, place.url.removeprefix(folder.place.url).split("/")):
                    state = self._glob.below(state, step)
                yield state

    def _files(self, folder: _Folder, entries: Sequence[Entry]) -> list[Found]:
        files = [
            Found((*folder.steps, own.place.name), own)
            for own in entries
            if own.kind == "file" and self._glob.takes(folder.state, own.place.name)
        ]
        if files and folder.refusal:
            raise folder.refusal
        return files

    def _subfolders(self, folder: _Folder, entries: Sequence[Entry]) -> Iterator[_Folder]:
        above = (*folder.above, folder.place)
        for place in (own.place for own in entries if own.kind == "directory"):
            steps, target = (*folder.steps, place.name), place.resolved()
            state = self._glob.below(folder.state, place.name, is_link=target != place)
            if not state:
                self.skipped += self._glob.takes_all(folder.state)
                continue
            if self._confine:  # its refusal must not tell the names of other keys' folders
                target = self._confine(place, self._source)
            if target in above:
                raise InputError(
                    f"{self.name_of(steps)!r} is a link to a folder that holds it, so its files "
                    "would be read again and again. Remove the link, or name the files."
                )
            yield _Folder(target, steps, state, above, folder.refusal)

    def _refusal(self, folder: _Folder, entries: Sequence[Entry]) -> InputError | None:
        name = self.name_of(folder.steps)
        if any(own.place.name == UNFINISHED for own in entries):
            return InputError(
                f"{name!r} holds {UNFINISHED}, so the sort that writes it has not ended. "
                "Wait for that, or run it again."
            )
        # The walk has seen the folders above this one, unless it began here or came by a link.
        came_from_parent = folder.above[-1:] == (folder.place.parent,)
        if kind := (marked_table_kind if came_from_parent else table_kind)(folder.place, entries):
            cure = "Export its current rows to Parquet, and sort those."
            if kind == "Delta":
                cure = "Name the table's own folder as the source, without a glob."
            return InputError(
                f"{name!r} belongs to a table in the {kind} format, whose files also hold rows "
                f"that were deleted or replaced. {cure}"
            )
        return None


def _part_names(entries: Sequence[Entry]) -> list[str]:
    names = (own.place.name for own in entries)
    return [
        name
        for name in names
        if name == UNFINISHED or PART_NAME.fullmatch(name) or hive.is_partition(name)
    ]
