"""Datasets: files that are uploaded in parts, previewed, and sorted as often as is wanted."""

import asyncio
import hashlib
import uuid
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Path, Request, Response
from pydantic import BaseModel, ValidationError

from gpusort.errors import OptionError
from gpusort.jobs.dataset import (
    Dataset,
    DatasetRecord,
    NewDataset,
    already_used,
    choose_part_bytes,
    lacks_parts,
)
from gpusort.jobs.dataset_parts import IncomingPart, begin_part
from gpusort.preview import Preview, PreviewRequest
from gpusort.spec import parse_spec
from gpusort_app.http import openapi_datasets as documented
from gpusort_app.http.backend import Backend, Owner, UsingBackend
from gpusort_app.http.bodies import MAX_SPEC_BYTES
from gpusort_app.http.part_body import check_length, store_part
from gpusort_app.http.prefix import link
from gpusort_app.http.previewing import preview_in_child
from gpusort_app.http.submission import query_options
from gpusort_app.http.upload import stopping, too_large, unless_stalled

router = APIRouter(tags=["Datasets"])

_IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="A repeat of the request under the same key gives the same dataset.",
    ),
]


class DatasetList(BaseModel):
    datasets: list[Dataset]


@router.post(
    "/datasets",
    summary="Begin a dataset",
    status_code=201,
    responses=documented.CREATE,
    openapi_extra=documented.CREATE_REQUEST,
)
async def create_dataset(
    request: Request,
    response: Response,
    backend: UsingBackend,
    owner: Owner,
    idempotency_key: _IdempotencyKey = None,
) -> Dataset:
    """Then send its `missing` parts, and name it in a job's option `dataset`."""
    new = await _read_new_dataset(request)
    if new.bytes > backend.settings.max_upload:
        raise too_large(backend.settings.max_upload)
    dataset = DatasetRecord(
        **new.model_dump(),
        id=_dataset_id(owner, idempotency_key),
        owner=owner,
        part_bytes=choose_part_bytes(new.bytes),
        retention_seconds=backend.settings.retention,
    )
    response.headers["Location"] = link(request, f"/datasets/{dataset.id}")
    return await asyncio.to_thread(_create, backend, dataset)


async def _read_new_dataset(request: Request) -> NewDataset:
    """FastAPI would read a body of any size into memory, and before it has seen a key."""
    cure = 'Send an object such as {"name": "stock.csv", "bytes": 27}, and the data as its parts.'
    body, chunks = b"", request.stream()
    while chunk := await unless_stalled(anext(chunks, b"")):
        if len(body := body + chunk) > MAX_SPEC_BYTES:
            raise HTTPException(413, f"The body is over {MAX_SPEC_BYTES} bytes. {cure}")
    try:
        return NewDataset.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors()[0]
        what = repr(fault["loc"][0]) if fault["loc"] else "body"
        raise OptionError(f"Bad {what}: {fault['msg']}. {cure}") from None


def _dataset_id(owner: str, idempotency_key: str | None) -> str:
    if idempotency_key is None:
        return uuid.uuid4().hex
    return hashlib.sha256(f"{owner} {idempotency_key}".encode()).hexdigest()[:32]


def _create(backend: Backend, dataset: DatasetRecord) -> Dataset:
    if earlier := backend.datasets.state(dataset.id):
        is_same = (earlier.record.name, earlier.record.bytes) == (dataset.name, dataset.bytes)
        if earlier.is_deleted or not is_same:
            raise OptionError(
                "That Idempotency-Key belongs to another dataset. Use a new key for each new one."
            )
        dataset = earlier.record
    else:
        # Its whole size counts from the start, so that no part is refused halfway.
        backend.lease_room(dataset.owner, dataset.id, least=dataset.bytes, most=dataset.bytes)
        try:
            backend.datasets.create(dataset)
        finally:
            backend.quotas.release(dataset.owner, dataset.id)
    backend.data_dir.create_dataset(dataset)
    return backend.datasets.described(dataset)


@router.get("/datasets", summary="List datasets", responses=documented.LIST)
def list_datasets(backend: UsingBackend, owner: Owner) -> DatasetList:
    """The most recently used come first."""
    return DatasetList(datasets=backend.datasets.all_of(owner))


@router.get("/datasets/{dataset_id}", summary="Get a dataset", responses=documented.GET)
def get_dataset(backend: UsingBackend, owner: Owner, dataset_id: str) -> Dataset:
    return backend.datasets.described(backend.datasets.owned(owner, dataset_id).record)


@router.delete(
    "/datasets/{dataset_id}", summary="Delete a dataset", status_code=204, responses=documented.GET
)
def delete_dataset(backend: UsingBackend, owner: Owner, dataset_id: str) -> None:
    """Jobs that need it still get it, and its bytes go when the last of them ends."""
    backend.datasets.delete(backend.datasets.owned(owner, dataset_id).record)
    backend.housekeeping.remove_unneeded_datasets()


@router.put(
    "/datasets/{dataset_id}/parts/{number}",
    summary="Store a part of a dataset",
    status_code=204,
    responses=documented.PART,
    openapi_extra=documented.PART_REQUEST,
)
async def put_part(
    request: Request,
    backend: UsingBackend,
    owner: Owner,
    dataset_id: str,
    number: Annotated[int, Path(ge=0, description="From 0.")],
) -> None:
    """Parts may come in any order, at once, and again, until a job has used the dataset."""

    def begin() -> IncomingPart:
        dataset, is_used, _ = backend.datasets.owned(owner, dataset_id)
        if number >= dataset.part_count:
            raise HTTPException(
                404,
                f"There is no part {number}. The dataset has {dataset.part_count}, from 0 on.",
            )
        check_length(request, number, len(dataset.span_of(number)))
        if is_used:
            raise already_used(dataset)
        return begin_part(backend.datasets, backend.data_dir, dataset, number)

    part = await asyncio.to_thread(begin)
    try:
        async with backend.staging[owner] if part.is_staged else nullcontext():
            await store_part(request, number, part)
    except asyncio.CancelledError:
        raise stopping() from None
    finally:
        await asyncio.to_thread(part.close)


@router.get(
    "/datasets/{dataset_id}/preview",
    summary="Preview a dataset",
    responses=documented.PREVIEW,
    openapi_extra=documented.PREVIEW_REQUEST,
)
async def preview_dataset(
    request: Request, backend: UsingBackend, owner: Owner, dataset_id: str
) -> Preview:
    """Its columns and first rows, as a job with these options reads them. The first and the last
    part are enough."""
    spec = parse_spec(query_options(request))

    def prepare() -> PreviewRequest:
        dataset = backend.datasets.owned(owner, dataset_id).record
        tokens = backend.datasets.tokens(dataset)
        missing = dataset.missing_from(tokens)
        if ends := [number for number in missing if number in (0, dataset.part_count - 1)]:
            raise lacks_parts(dataset, ends)
        backend.datasets.touch(dataset)
        source = backend.data_dir.dataset_source(dataset, tokens)
        return PreviewRequest(source, [dataset.span_of(number) for number in missing], spec)

    return await preview_in_child(request, owner, await asyncio.to_thread(prepare))
