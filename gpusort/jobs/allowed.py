"""The places that a job may name, which the API and the workers each check for themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gpusort.errors import GpusortError, InputError, OptionError
from gpusort.spec import SortSpec
from gpusort.storage.place import S3, Place
from gpusort.storage.sources import Source, files_at


class ForbiddenError(GpusortError):
    pass


class AllowedPlaces:
    def __init__(self, prefixes: Sequence[str], private: Sequence[Place]) -> None:
        """The `private` places hold other people's jobs, and are closed under any prefix."""
        self._prefixes = [Place.of(prefix).resolved() for prefix in prefixes]
        self._private = [place.resolved() for place in private]

    def check(self, spec: SortSpec) -> None:
        """By the names alone, and so before anything else can tell what exists."""
        for given in spec.source or ():
            self._place(given)
        self.destination(spec)

    def sources(self, spec: SortSpec) -> list[Source]:
        with self.explaining():
            files = [own for given in spec.source or () for own in self._files(given)]
        if destination := self.destination(spec):
            self._check_apart(spec, files, destination)
        return files

    def destination(self, spec: SortSpec) -> Place | None:
        if spec.destination is None:
            return None
        place = self._place(spec.destination)
        if place.is_local and not self._allows(Place(str(place.path.parent))):
            raise ForbiddenError(
                f"The destination {spec.destination!r} is itself an --allow-path, but a result is "
                "written beside its place and then renamed. Name a place within it."
            )
        return place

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
            files = files_at(self._place(given), given)
        except FileNotFoundError:
            raise InputError(f"There is no source {given!r}. Check its name.") from None
        return [own._replace(place=self._place(own.place.url, own.name)) for own in files]

    def _check_apart(self, spec: SortSpec, files: Sequence[Source], destination: Place) -> None:
        """A job whose worker dies runs again, and must then come to the same result."""
        named = [self._place(given) for given in spec.source or ()]
        if spec.part_rows:
            overlaps = any(destination.holds(own.place) for own in files)
        elif named == [destination]:
            overlaps = spec.output != "sorted" or spec.limit is not None
        else:
            joins = any(folder / destination.name == destination for folder in named)
            overlaps = joins or any(own.place == destination for own in files)
        if overlaps:
            raise OptionError(
                f"The destination {spec.destination!r} would be among the sources if the job had "
                "to run again. Name another. Only a single file can be sorted in place, and not "
                "with limit or output=indices."
            )

    def _place(self, given: str, name: str | None = None) -> Place:
        with suppress(ValueError):  # a NUL, or a bad URL
            if given.startswith(("/", S3)):
                place = Place.of(given).resolved()
                # Behind a loop of links, one pass gives up and leaves later links as they are.
                if self._allows(place) and place.resolved() == place:
                    return place
        raise ForbiddenError(
            f"{name or given!r} is not an absolute path or s3:// URL that leads to a place under "
            "an --allow-path of this service. Upload the data instead, or ask its operator."
        )

    def _allows(self, place: Place) -> bool:
        is_private = any(own.holds(place) for own in self._private)
        return not is_private and any(prefix.holds(place) for prefix in self._prefixes)
