"""A draft in the spill folder, from where an upload publishes it."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpusort.formats.input import SourceChangedError
from gpusort.parallel import Task, in_parallel, within
from gpusort.storage import s3
from gpusort.storage.destinations import DestinationExistsError
from gpusort.storage.drafts.base import Claim, Draft
from gpusort.storage.parts import UNFINISHED, is_part

_UPLOADS_AT_ONCE, _CHECKS_AT_ONCE = 2, 16


class S3Draft(Draft):
    def publish(self, claim: Claim | None = None, tick: Callable[[], None] = lambda: None) -> None:
        destination, stamp = self._destination, secrets.token_hex(16)

        def before_commit() -> None:
            self._check_destination()
            if claim:
                claim(stamp)

        upload = s3.Upload(
            destination.place.url,
            stamp,
            replaces=None if destination.overwrite else s3.ABSENT,
            notes=self._folder,
            tick=tick,
            before_commit=before_commit,
        )
        if destination.in_parts:
            self._send_parts(upload)
        elif self._replaced_sources:
            self._send_in_place(upload)
        else:
            self._send_file(upload)

    @property
    def _blamed(self) -> Path:
        return self._folder.resolve().parent

    def _check_destination(self) -> None:
        """The upload's condition asks the same in one step, but some servers ignore conditions."""
        etags = [own.etag for own in self._destination.check()]
        for source in self._replaced_sources:
            if etags != [source.etag]:
                raise SourceChangedError.of(source.name, "replaced")

    def _send_file(self, upload: s3.Upload) -> None:
        try:
            upload.send(self._result)
        except s3.ConflictError:
            raise self._destination.exists_error() from None

    def _send_in_place(self, upload: s3.Upload) -> None:
        source = self._replaced_sources[0]
        try:
            replace(upload, replaces=source.etag).send(self._result)
        except s3.ConflictError:
            raise SourceChangedError.of(source.name, "replaced") from None

    def _send_parts(self, upload: s3.Upload) -> None:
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
            self._replace_parts(upload)
        except DestinationExistsError:
            # A part that was under way may have landed in the other sort's finished result.
            if upload.stamp in self._part_stamps():
                with suppress(s3.ConflictError):
                    s3.Upload(marker.url, upload.stamp, replaces=s3.ABSENT).send_bytes(b"")
            raise
        marker.remove()

    def _replace_parts(self, upload: s3.Upload) -> None:
        folder = self._destination.place
        taken = DestinationExistsError(
            f"Another sort has begun to write {self._destination.given!r}. "
            "Name another destination, or sort again after it."
        )

        def check_marker() -> None:
            if s3.stamp_of((folder / UNFINISHED).url) != upload.stamp:
                raise taken

        def send(part: Path) -> None:
            url = (folder / self._name_of(part)).url
            replace(upload, url=url, replaces=None, before_commit=check_marker).send(part)

        for name in self._part_names() - set(map(self._name_of, self.files)):
            check_marker()
            (folder / name).remove()
        tasks = (Task(1, partial(send, part)) for part in self.files)
        list(within(_UPLOADS_AT_ONCE, tasks, _UPLOADS_AT_ONCE))
        # A sort that had the marker before may have had a last request under way.
        if self._part_stamps() != [upload.stamp] * len(self.files):
            raise taken
        check_marker()

    def _part_names(self) -> set[str]:
        folder = self._destination.place
        entries = folder.objects() if self._destination.is_partitioned else folder.entries()
        return {own.place.below(folder) for own in entries if is_part(own)}

    def _part_stamps(self) -> list[str | None]:
        urls = [(self._destination.place / name).url for name in self._part_names()]
        return in_parallel(s3.stamp_of, urls, _CHECKS_AT_ONCE)
