"""A draft in S3: uploads that are under way as it is written, and are committed to publish it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

from gpusort.formats.input import Input, SourceChangedError
from gpusort.formats.output import Output
from gpusort.parallel import in_parallel
from gpusort.storage import s3
from gpusort.storage.destinations import DestinationExistsError
from gpusort.storage.drafts.base import Claim, Draft, HandedOver, Target, folder_of
from gpusort.storage.parts import UNFINISHED, is_part, is_unnumbered_part, unnumbered_part
from gpusort.storage.place import Entry, Place
from gpusort.storage.sources import Source
from gpusort.storage.uploader import Uploader
from gpusort.storage.uploads import ABSENT, Staged, Upload, abort

_REQUESTS_AT_ONCE = 16


class S3Draft(Draft):
    def __init__(self, target: Target, folder: Path, notes: Place, stamp: str) -> None:
        """Drafts that hand parts to each other have one `stamp`."""
        super().__init__(target, folder)
        self._upload = Upload(target.destination.place.url, stamp, notes=notes)
        self._uploader = Uploader(target.limits, target.tick)
        self._staged: dict[str, Staged] = {}
        self.knows_numbers = True  # of its parts; if not, another draft will give them theirs

    def close(self) -> None:
        """Its own uploads are aborted, unless they were committed or handed over."""
        self._uploader.close()
        abort(self._uploader.staged)

    def publish(self, claim: Claim | None = None) -> None:
        destination = self._destination

        def before_commit() -> None:
            self._check_destination()
            if claim:
                claim(self._upload.stamp)

        self._uploader.finish()
        replaces = None if destination.overwrite else ABSENT
        upload = replace(self._upload, replaces=replaces, before_commit=before_commit)
        if destination.in_parts:
            self._commit_parts(upload)
        elif self._replaced_sources:
            self._commit_in_place(upload)
        else:
            self._commit_file(upload)

    def hand_over(self) -> list[HandedOver]:
        self._uploader.finish()
        self._uploader.staged.clear()
        return [
            HandedOver(folder_of(name), own.size, staged=own) for name, own in self._staged.items()
        ]

    def as_inputs(self) -> list[Input]:
        places = {self._place_of(name): size for name, size in self._sizes.items()}
        return [Source(place, place.name, size).as_input() for place, size in places.items()]

    @contextmanager
    def _new_file(self, name: str) -> Iterator[Output]:
        place = self._place_of(name if self.knows_numbers else unnumbered_part(token_hex(8)))
        upload = replace(self._upload, url=place.url)
        with self._uploader.new_file(upload, may_keep=not name) as output:
            self._staged[name] = self._uploader.staged[-1]
            yield output

    def _take_over(self, name: str, part: HandedOver) -> None:
        assert part.staged is not None
        self._staged[name] = part.staged

    @property
    def _blamed(self) -> Path:
        return self._folder.resolve().parent

    def _place_of(self, name: str) -> Place:
        return self._destination.place / name if name else self._destination.place

    def _check_destination(self) -> None:
        """The upload's condition asks the same in one step, but some servers ignore conditions."""
        etags = [own.etag for own in self._destination.check()]
        for source in self._replaced_sources:
            if etags != [source.etag]:
                raise SourceChangedError.of(source.name, "replaced")

    def _commit_file(self, upload: Upload) -> None:
        try:
            upload.commit(self._staged[""])
        except s3.ConflictError:
            raise self._destination.exists_error() from None

    def _commit_in_place(self, upload: Upload) -> None:
        source = self._replaced_sources[0]
        try:
            replace(upload, replaces=source.etag).commit(self._staged[""])
        except s3.ConflictError:
            raise SourceChangedError.of(source.name, "replaced") from None

    def _commit_parts(self, upload: Upload) -> None:
        """S3 cannot rename a folder, so a marker says that this one is not yet whole. The folder
        belongs to the sort whose stamp the marker has."""
        destination = self._destination
        marker = destination.place / UNFINISHED
        try:
            replace(upload, url=marker.url).send_bytes(b"")
        except s3.ConflictError:
            raise destination.exists_error() from None
        if self._part_names() and not destination.overwrite:  # another sort has only just ended
            marker.remove()
            raise destination.exists_error()
        try:
            self._replace_parts()
        except DestinationExistsError:
            # A part that was under way may have landed in the other sort's finished result.
            if upload.stamp in self._part_stamps():
                with suppress(s3.ConflictError):
                    Upload(marker.url, upload.stamp, replaces=ABSENT).send_bytes(b"")
            raise
        marker.remove()

    def _replace_parts(self) -> None:
        folder, stamp = self._destination.place, self._upload.stamp
        taken = DestinationExistsError(
            f"Another sort has begun to write {self._destination.given!r}. "
            "Name another destination, or sort again after it."
        )

        def check_marker() -> None:
            self._target.tick()
            if s3.stamp_of((folder / UNFINISHED).url) != stamp:
                raise taken

        def commit(name: str) -> None:
            upload = replace(self._upload, url=(folder / name).url, before_commit=check_marker)
            _commit_as(upload, self._staged[name])

        for name in self._part_names() - self._staged.keys():
            check_marker()
            (folder / name).remove()
        in_parallel(commit, list(self._staged), _REQUESTS_AT_ONCE)
        unnumbered = [own.place for own in self._entries() if is_unnumbered_part(own)]
        in_parallel(Place.remove, unnumbered, _REQUESTS_AT_ONCE)
        # A sort that had the marker before may have had a last request under way.
        if self._part_stamps() != [stamp] * len(self._staged):
            raise taken
        check_marker()

    def _entries(self) -> list[Entry]:
        folder = self._destination.place
        return folder.objects() if self._destination.is_partitioned else folder.entries()

    def _part_names(self) -> set[str]:
        return {own.place.below(self._destination.place) for own in self._entries() if is_part(own)}

    def _part_stamps(self) -> list[str | None]:
        urls = [(self._destination.place / name).url for name in self._part_names()]
        return in_parallel(s3.stamp_of, urls, _REQUESTS_AT_ONCE)


def _commit_as(upload: Upload, staged: Staged) -> None:
    """A part that went up before its number was known gets there by a copy."""
    if staged.url == upload.url or not staged.size:
        upload.commit(staged)
    elif s3.stamp_of(upload.url) != upload.stamp:  # or else an earlier try has made the copy
        replace(upload, url=staged.url).commit(staged)
        upload.commit(upload.copy_of(Place(staged.url), staged.size))
