"""The places that a job may name, which the API and the workers each check for themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from typing import Self

from pydantic import BaseModel

from gpusort.errors import GpusortError, InputError, OptionError
from gpusort.formats import compression_of
from gpusort.formats.result_names import settle_result
from gpusort.spec import SortSpec
from gpusort.storage.destinations import Destination
from gpusort.storage.place import S3, Place
from gpusort.storage.sources import Source, files_at
from gpusort.storage.tables import is_delta_table


class ForbiddenError(GpusortError):
    pass


class PathRules(BaseModel):
    """What one API key may name. A job carries them to its worker, which need not know the keys.

    Both lists hold resolved prefixes. Of those that hold a place, the longest decides.
    """

    allowed: list[str]
    closed: list[str]

    def allows(self, place: Place) -> bool:
        return _longest(self.allowed, place) > _longest(self.closed, place)

    def closes_part_of(self, place: Place) -> bool:
        return any(place.holds(Place(prefix)) for prefix in self.closed)


def _longest(prefixes: Sequence[str], place: Place) -> int:
    return max((len(prefix) for prefix in prefixes if Place(prefix).holds(place)), default=0)


class AllowedPlaces:
    def __init__(self, prefixes: Sequence[str], private: Sequence[Place]) -> None:
        """The `private` places hold other people's jobs, and are closed under any prefix."""
        self._prefixes = [Place.of(prefix).resolved() for prefix in prefixes]
        self._private = [place.resolved() for place in private]
        self.rules: PathRules | None = None

    def narrowed(self, rules: PathRules | None) -> Self:
        """Those of the places that one key may name."""
        narrowed = copy(self)
        narrowed.rules = rules
        return narrowed

    def for_key(self, own: Sequence[str], of_all_keys: Sequence[str]) -> Self:
        """The places less those that belong to other keys. The prefixes must be resolved."""
        others = set(of_all_keys).difference(own)
        allowed = sorted({prefix.url for prefix in self._prefixes} - others)
        closed = others.union(place.url for place in self._private)
        # The rules are stored with each job, so those that decide nothing are left out.
        within = [
            url for url in sorted(closed) if any(Place(top).holds(Place(url)) for top in allowed)
        ]
        return self.narrowed(PathRules(allowed=allowed, closed=within))

    def check(self, spec: SortSpec) -> None:
        """By the names alone, and so before anything else can tell what exists."""
        for given in spec.source or ():
            self._place(given)
        self.destination(spec)

    def sources(self, spec: SortSpec) -> list[Source]:
        with self.explaining():
            files = [own for given in spec.source or () for own in self._files(given)]
        if (destination := self.destination(spec)) is None:
            return files
        if destination.is_table_of(files):
            from gpusort.storage.delta.rewriting import plan_rewrite  # it loads Arrow

            plan_rewrite(files, destination, spec)  # for what it refuses
        else:
            with self.explaining():
                destination.check_outside_tables()
            self._check_repeatable(spec, files, destination)
            destination.check_apart(files)
        return files

    def destination(self, spec: SortSpec) -> Destination | None:
        if spec.destination is None:
            return None
        place = self._place(spec.destination)
        # A Delta table is rewritten within its own folder.
        if place.is_local and not self._allows(place.parent) and not is_delta_table(place):
            raise ForbiddenError(
                f"The destination {spec.destination!r} is itself an --allow-path, but a result is "
                "written beside its place and then renamed. Name a place within it."
            )
        if self.rules and self.rules.closes_part_of(place):
            raise ForbiddenError(
                f"The destination {spec.destination!r} holds a place that is closed to your key. "
                "Name another."
            )
        return Destination(
            place, spec.destination, spec.in_parts, spec.overwrite, bool(spec.partition_by)
        )

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """An error about one of these places may name it, unlike those about the service's own."""
        try:
            yield
        except OSError as error:
            if error.filename is None or not self._allows(Place(str(error.filename))):
                raise
            is_theirs = isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError)
            raise (InputError if is_theirs else GpusortError)(
                f"Cannot use {str(error.filename)!r}: {error.strerror}. Check the name, and that "
                "the API and all workers can reach it."
            ) from error

    def _files(self, given: str) -> list[Source]:
        try:
            return files_at(
                self._place(given), given, lambda place, name: self._place(place.url, name)
            )
        except FileNotFoundError as error:
            raise InputError(f"There is no source {error.filename!r}. Check its name.") from None

    def _check_repeatable(
        self, spec: SortSpec, files: Sequence[Source], destination: Destination
    ) -> None:
        """A job whose worker dies runs again, and must then come to the same result."""
        if not destination.replaced(files):
            return
        if (
            len(files) > 1
            or spec.in_parts
            or self._changes_more_than_order(spec, files[0], destination)
        ):
            raise OptionError(
                f"The destination {spec.destination!r} would be among the sources if the job had "
                "to run again. Name another. Only a single file can be sorted in place, and not "
                "with limit, shuffle, columns, output_format or output=indices."
            )

    def _changes_more_than_order(
        self, spec: SortSpec, source: Source, destination: Destination
    ) -> bool:
        """Then the same job would make something else of its own result."""
        if spec.output != "sorted" or spec.limit is not None or spec.shuffle is not None:
            return True
        with self.explaining():
            input_format = source.format(spec)
        settled, form = settle_result(spec, input_format, source.name, destination.name)
        # Only its name tells whether bare binary data is compressed.
        hides_compression = input_format in ("raw", "records") and (
            form.compression != compression_of(spec, b"", source.name)
        )
        return bool(settled.output_format or spec.columns or hides_compression)

    def _place(self, given: str, name: str | None = None) -> Place:
        with suppress(ValueError):  # a NUL, or a bad URL
            if given.startswith(("/", S3)):
                place = Place.of(given).resolved()
                # Behind a loop of links, one pass gives up and leaves later links as they are.
                if self._allows(place) and place.resolved() == place:
                    return place
        prefixes = "that your key may use" if self.rules else "of this service"
        raise ForbiddenError(
            f"{name or given!r} is not an absolute path or s3:// URL that leads to a place under "
            f"an --allow-path {prefixes}. Upload the data instead, or ask its operator."
        )

    def _allows(self, place: Place) -> bool:
        if self.rules and not self.rules.allows(place):
            return False
        is_private = any(own.holds(place) for own in self._private)
        return not is_private and any(prefix.holds(place) for prefix in self._prefixes)
