"""Uploads to S3. An object appears whole or not at all, and only when its upload is committed."""

import errno
import json
import mimetypes
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gpusort.parallel import in_parallel, spans
from gpusort.storage import s3
from gpusort.storage.place import Place

ABSENT = ""  # as the ETag that an object must have: there must be none
NOTE_SUFFIX = ".upload"

CHUNK_BYTES = 8 * 2**20
_CHUNKS_OF_A_SIZE = 1000  # S3 takes 10,000, so later ones are larger
_COPIED_BYTES = 2**30  # in one request
_CHUNKS_AT_ONCE, _ABORTS_AT_ONCE = 4, 16


@dataclass
class Staged:
    """An object's bytes, which wait in S3 for their commit, or else are few and lie here."""

    url: str
    size: int = 0
    data: bytes = b""
    upload_id: str | None = None
    etags: dict[int, str] = field(default_factory=dict)  # of its chunks, counted from 0
    note: str | None = None  # the place from which it is aborted, should its process be killed


def chunk_at(position: int) -> tuple[int, range]:
    """The number and the place of the chunk that holds this byte of an object of any size."""
    doublings = (position // (CHUNK_BYTES * _CHUNKS_OF_A_SIZE) + 1).bit_length() - 1
    size = CHUNK_BYTES << doublings
    number, skipped = divmod(position - (size - CHUNK_BYTES) * _CHUNKS_OF_A_SIZE, size)
    start = position - skipped
    return doublings * _CHUNKS_OF_A_SIZE + number, range(start, start + size)


@dataclass(frozen=True)
class Upload:
    url: str
    stamp: str  # which tells this object from any other at its URL
    replaces: str | None = None  # if the object there has another ETag, it is a ConflictError
    notes: Place | None = None  # a folder for those of `Staged`
    before_commit: Callable[[], None] = lambda: None  # which stops it by raising

    def send_bytes(self, data: bytes) -> None:
        self.commit(Staged(self.url, len(data), data))

    def begin(self, staged: Staged) -> None:
        staged.upload_id = self._call("create_multipart_upload", **self._headers())["UploadId"]
        if self.notes:
            note = self.notes / f"{secrets.token_hex(8)}{NOTE_SUFFIX}"
            note.write(json.dumps([self.url, staged.upload_id]).encode())
            staged.note = note.url

    def send_chunk(self, staged: Staged, number: int, data: bytes | bytearray) -> None:
        request = {"UploadId": staged.upload_id, "PartNumber": number + 1}
        staged.etags[number] = self._call("upload_part", **request, Body=data)["ETag"]

    def copy_of(self, source: Place, size: int) -> Staged:
        """The server copies an object that is not empty, so its bytes do not pass this host."""
        self.begin(staged := Staged(self.url, size))
        for number, span in enumerate(spans(size, _COPIED_BYTES)):
            answer = self._call(
                "upload_part_copy",
                UploadId=staged.upload_id,
                PartNumber=number + 1,
                CopySource=s3.address(source.url),
                CopySourceRange=s3.byte_range(span.start, span.stop),
            )
            staged.etags[number] = answer["CopyPartResult"]["ETag"]
        return staged

    def commit(self, staged: Staged) -> None:
        """It may be repeated, also by another process."""
        if staged.upload_id is None:
            self._commit("put_object", Body=staged.data, **self._headers())
            return
        sent = [{"PartNumber": n + 1, "ETag": etag} for n, etag in sorted(staged.etags.items())]
        self._commit(
            "complete_multipart_upload", UploadId=staged.upload_id, MultipartUpload={"Parts": sent}
        )
        staged.upload_id = None
        if staged.note:
            with suppress(OSError):  # to abort it now would do no harm
                Place(staged.note).remove()

    def _commit(self, method: str, **request: Any) -> None:
        condition = {}
        if self.replaces is not None:
            condition = (
                {"IfNoneMatch": "*"} if self.replaces == ABSENT else {"IfMatch": self.replaces}
            )
        self.before_commit()
        try:
            self._call(method, **request, **condition)
        except (s3.ConflictError, FileNotFoundError):
            # If an answer was lost, the client's next try has met with the first one's success.
            if s3.stamp_of(self.url) != self.stamp:
                raise
        except OSError as error:
            if not (condition and error.errno == errno.ENOSYS):
                raise
            self._call(method, **request)  # this server knows no conditions

    def _headers(self) -> dict[str, Any]:
        headers: dict[str, Any] = {"Metadata": {s3.STAMP: self.stamp}}
        media_type, compression = mimetypes.guess_type(self.url)
        if media_type and not compression:
            headers["ContentType"] = media_type
        return headers

    def _call(self, method: str, **request: Any) -> Any:
        return s3.call(self.url, "s3:PutObject", method, **request)


def upload_file(path: Path, place: Place) -> None:
    upload, size = Upload(place.url, secrets.token_hex(8)), path.stat().st_size
    if size < 2 * CHUNK_BYTES:
        upload.send_bytes(path.read_bytes())
        return

    def send(staged: Staged, chunk: tuple[int, range]) -> None:
        number, span = chunk
        with path.open("rb") as file:
            file.seek(span.start)
            upload.send_chunk(staged, number, file.read(len(span)))

    upload.begin(staged := Staged(place.url, size))
    try:
        chunks = dict(map(chunk_at, range(0, size, CHUNK_BYTES)))
        in_parallel(partial(send, staged), list(chunks.items()), _CHUNKS_AT_ONCE)
        upload.commit(staged)
    finally:
        abort([staged])


def abort(uploads: Iterable[Staged]) -> None:
    """Those that are not committed. S3 would keep their chunks, unseen but billed."""

    def abort_one(own: Staged) -> None:
        with suppress(OSError):
            permission = "s3:AbortMultipartUpload"
            s3.call(own.url, permission, "abort_multipart_upload", UploadId=own.upload_id)

    in_parallel(abort_one, [own for own in uploads if own.upload_id], _ABORTS_AT_ONCE)


def abort_noted(files: Iterable[Place]) -> None:
    """The uploads of any notes among these files."""

    def abort_one(note: Place) -> None:
        with suppress(OSError, ValueError):  # its writer was killed in the act
            url, upload_id = json.loads(note.read_all())
            abort([Staged(url, upload_id=upload_id)])

    in_parallel(abort_one, [own for own in files if own.url.endswith(NOTE_SUFFIX)], _ABORTS_AT_ONCE)
