"""From a request to a job that is safe on disk, or to nothing at all."""

import asyncio
import logging
import uuid
from collections.abc import Sequence
from contextlib import suppress

from fastapi import HTTPException, Request

from gpusort.errors import OptionError
from gpusort.formats import format_of
from gpusort.formats.input import Input
from gpusort.formats.result_names import settle_result
from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.dataset import lacks_parts
from gpusort.jobs.job import JobInput
from gpusort.jobs.logs import about_job
from gpusort.jobs.record import JobRecord, input_name
from gpusort.jobs.store import QueueFullError
from gpusort.spec import REPEATABLE, SortSpec, parse_spec
from gpusort.storage.sources import Source, count_skipped
from gpusort_app.http.backend import Backend
from gpusort_app.http.bodies import open_body
from gpusort_app.http.upload import BATCH_BYTES, Upload, pump, stopping, too_large

log = logging.getLogger(__name__)


class Submission:
    def __init__(
        self,
        request: Request,
        backend: Backend,
        owner: str,
        idempotency_key: str | None,
        *,
        downloads: bool,
    ) -> None:
        self._request, self._backend = request, backend
        self._owner, self._key, self._downloads = owner, idempotency_key, downloads
        self._allowed = backend.allowed_for(owner)
        self._upload = Upload(
            backend.data_dir, uuid.uuid4().hex, self._lease_room, is_hashed=bool(idempotency_key)
        )
        content_type = request.headers.get("Content-Type")
        self._body = open_body(content_type, query_options(request), self._upload)
        self._may_be_a_job = False

    async def accept(self) -> JobRecord:
        backend, upload, headers = self._backend, self._upload, self._request.headers
        limit, length = backend.settings.max_upload, int(headers.get("Content-Length", 0))
        if length > limit:
            raise too_large(limit)
        if length > BATCH_BYTES or "Transfer-Encoding" in headers:
            await asyncio.to_thread(self._refuse_early, length)
        backend.housekeeping.own_uploads.add(upload.folder)
        try:
            last_chunks = await pump(self._request.stream(), self._body.write, limit)
        except BaseException as error:
            await asyncio.to_thread(self._clean_up)
            if isinstance(error, asyncio.CancelledError):
                raise stopping() from None
            raise
        # From here on the thread decides about the files, even if this task is cancelled.
        return await asyncio.to_thread(self._finish, last_chunks)

    def _refuse_early(self, length: int) -> None:
        """Now, not gigabytes later."""
        self._upload.expect(length)
        self._allowed.check(parse_spec(query_options(self._request)))
        self._check_queue()

    def _lease_room(self, *, least: int, most: int) -> int:
        """A repeat gets room for a second copy of its job's data, which is not kept."""
        backend, owner = self._backend, self._owner
        if backend.max_stored(owner) is None:
            return most
        earlier = backend.store.with_key(owner, self._key)
        beyond = earlier.input.bytes if earlier else 0
        return backend.lease_room(owner, self._upload.job_id, least=least, most=most, beyond=beyond)

    def _check_queue(self) -> None:
        backend = self._backend
        if not backend.store.has_room(self._owner, self._key, backend.settings.max_queued):
            raise self._queue_full()

    def _finish(self, last_chunks: list[bytes]) -> JobRecord:
        """All that blocks in a small request, so that it costs a single trip to a thread."""
        try:
            for chunk in last_chunks:
                self._body.write(chunk)
            record = self._record()
            self._check_queue()  # which also finds out, beyond doubt, if Redis is away
            self._upload.keep()
            stored = self._submit(record)
        finally:
            self._clean_up()
        if stored.request_digest != record.request_digest:
            raise OptionError(
                f"That Idempotency-Key belongs to job {stored.id}, whose data or options differ. "
                "Use a new key for each new request."
            )
        with about_job(stored.id):
            event = "Accepted" if stored.id == record.id else "Submitted again"
            if keys := self._backend.keys:
                event += f" from {keys.of_owner[self._owner].name}"
            log.info("%s: %s bytes of %s", event, f"{record.input.bytes:,}", record.input.format)
        return stored

    def _record(self) -> JobRecord:
        spec, upload = self._body.finish(), self._upload
        upload.finish()
        self._check_options(spec)
        earlier = self._backend.store.with_key(self._owner, self._key)
        if earlier and spec.names_its_input:  # which may have changed or gone since
            job_input = earlier.input
        else:
            files = self._allowed.sources(spec) or self._dataset_sources(spec)
            job_input, first_name = self._input(spec, files)
            if earlier is None:  # or else its result may lie at the destination
                self._check_result(spec, files, job_input, first_name)
        if upload.hash:
            options = spec.model_dump_json(exclude_defaults=True)
            upload.hash.update(f"{job_input.format} {options}".encode())
        return JobRecord(
            id=upload.job_id,
            owner=self._owner,
            idempotency_key=self._key,
            request_digest=upload.hash.hexdigest() if upload.hash else None,
            retention_seconds=self._backend.settings.retention,
            max_stored=self._backend.max_stored(self._owner),
            spec=spec,
            input=job_input,
            inputs=upload.inputs,
            path_rules=self._allowed.rules if spec.source or spec.destination else None,
        )

    def _check_options(self, spec: SortSpec) -> None:
        self._allowed.check(spec)
        if spec.destination is None:
            if spec.in_parts:
                raise OptionError(
                    "A result in parts needs a folder as destination. Add one, or leave out "
                    "part_rows, part_bytes and partition_by."
                )
        elif self._downloads:
            raise OptionError(
                "A result goes to its destination or is downloaded. Ask for only one."
            )

    def _check_result(
        self, spec: SortSpec, files: Sequence[Source], job_input: JobInput, first_name: str
    ) -> None:
        destination = self._allowed.destination(spec)
        if destination and destination.is_table_of(files):
            return  # its rewrite was checked with the sources
        settle_result(spec, job_input.format, first_name, destination.name if destination else "")
        if destination:
            with self._allowed.explaining():
                destination.check()

    def _input(self, spec: SortSpec, files: Sequence[Source]) -> tuple[JobInput, str]:
        """And the name of its first file. Without `files`, it is the upload."""
        allowed, upload = self._allowed, self._upload
        if files:
            with allowed.explaining():
                found = files[0].format(spec)
            name, size = files[0].name, sum(own.size for own in files)
        else:
            first = upload.inputs[0]
            found = format_of(spec, Input(upload.path_of(first), first.name), upload.media_type)
            name, size = first.name, upload.size
        skipped = count_skipped(files)
        # A table's files have names that nobody chose.
        shown = files[0].table.name if files and files[0].table else name
        return JobInput(name=input_name(shown), format=found, bytes=size, skipped=skipped), name

    def _dataset_sources(self, spec: SortSpec) -> list[Source]:
        backend, sources = self._backend, []
        if spec.dataset:  # first, since a client may be asking before it sends the parts
            self._check_queue()
        for dataset_id in spec.dataset or ():
            dataset = backend.datasets.owned(self._owner, dataset_id).record
            tokens = backend.datasets.tokens(dataset)
            if missing := dataset.missing_from(tokens):
                raise lacks_parts(dataset, missing)
            sources.append(backend.data_dir.dataset_source(dataset, tokens))
        if sum(source.size for source in sources) > backend.settings.max_upload:
            raise too_large(backend.settings.max_upload)
        return sources

    def _submit(self, record: JobRecord) -> JobRecord:
        backend = self._backend
        try:
            with backend.submitting:
                stored = backend.store.submit(record, backend.settings.max_queued)
        except QueueFullError:
            raise self._queue_full() from None
        except REDIS_AWAY:
            self._may_be_a_job = True  # perhaps only the answer was lost
            backend.housekeeping.doubtful_jobs.add(record.id)
            raise
        self._may_be_a_job = stored.id == record.id
        return stored

    def _clean_up(self) -> None:
        self._backend.housekeeping.own_uploads.discard(self._upload.folder)
        if not self._may_be_a_job:
            self._upload.discard()
        with suppress(*REDIS_AWAY):  # then the lease runs out
            self._backend.quotas.release(self._owner, self._upload.job_id)

    def _queue_full(self) -> HTTPException:
        return HTTPException(
            429,
            f"You already have {self._backend.settings.max_queued:,} jobs in the queue, which is "
            "this service's --max-queued. Wait for some to start, or cancel some.",
            {"Retry-After": "5"},
        )


def query_options(request: Request) -> dict[str, object]:
    query, options = request.query_params, dict[str, object]()
    for name in query:
        if name not in REPEATABLE and len(query.getlist(name)) > 1:
            raise OptionError(f"The option {name!r} is given twice. Give it once.")
        options[name] = query.getlist(name) if name in REPEATABLE else query[name]
    options.pop("download", None)
    return options
