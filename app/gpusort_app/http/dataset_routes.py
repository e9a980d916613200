"""Datasets: files that are uploaded in parts, previewed, and sorted as often as is wanted."""

import asyncio
import hashlib
import uuid
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Path, Request, Response
from pydantic import BaseModel, Field

from gpusort.errors import OptionError
from gpusort.jobs.dataset import (
    Dataset,
    DatasetRecord,
    already_used,
    choose_part_bytes,
    lacks_parts,
)
from gpusort.jobs.dataset_parts import IncomingPart, begin_part
from gpusort.preview import Preview, PreviewRequest
from gpusort.spec import parse_spec
from gpusort_app.http import openapi_datasets as documented
from gpusort_app.http.backend import Backend, Owner, UsingBackend
from gpusort_app.http.part_body import check_length, read_part
from gpusort_app.http.prefix import link
from gpusort_app.http.previewing import preview_in_child
from gpusort_app.http.submission import query_options
from gpusort_app.http.upload import MAX_NAME_LENGTH, too_large

router = APIRouter(tags=["Datasets"])

_IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="A repeat of the request under the same key gives the same dataset.",
    ),
]


class NewDataset(BaseModel, extra="forbid"):
    name: str = Field(
        min_length=1,
        max_length=MAX_NAME_LENGTH,
        description="The file's name, whose suffix may tell its format.",
        examples=["stock.csv"],
    )
    bytes: int = Field(ge=0, description="The file's size.", examples=[27])


class DatasetList(BaseModel):
    datasets: list[Dataset]


@router.post("/datasets", summary="Begin a dataset", status_code=201, responses=documented.CREATE)
def create_dataset(
    request: Request,
    response: Response,
    backend: UsingBackend,
    owner: Owner,
    new: NewDataset,
    idempotency_key: _IdempotencyKey = None,
) -> Dataset:
    """Then send its `missing` parts, and name it in a job's option `dataset`."""
    if new.bytes > backend.settings.max_upload:
        raise too_large(backend.settings.max_upload)
    dataset_id = _dataset_id(owner, idempotency_key)
    if earlier := backend.datasets.state(dataset_id):
        dataset = earlier.record
        if earlier.is_deleted or (dataset.name, dataset.bytes) != (new.name, new.bytes):
            raise OptionError(
                "That Idempotency-Key belongs to another dataset. Use a new key for each new one."
            )
    else:
        dataset = DatasetRecord(
            **new.model_dump(),
            id=dataset_id,
            owner=owner,
            part_bytes=choose_part_bytes(new.bytes),
            retention_seconds=backend.settings.retention,
        )
        _create(backend, dataset)
    backend.data_dir.create_dataset(dataset)
    response.headers["Location"] = link(request, f"/datasets/{dataset.id}")
    return backend.datasets.described(dataset)


def _dataset_id(owner: str, idempotency_key: str | None) -> str:
    if idempotency_key is None:
        return uuid.uuid4().hex
    return hashlib.sha256(f"{owner} {idempotency_key}".encode()).hexdigest()[:32]


def _create(backend: Backend, dataset: DatasetRecord) -> None:
    """Its whole size counts from the start, so that no part is refused halfway."""
    try:
        backend.lease_room(dataset.owner, dataset.id, least=dataset.bytes, most=dataset.bytes)
        backend.datasets.create(dataset)
    finally:
        backend.quotas.release(dataset.owner, dataset.id)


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
    number: Annotated[int, Path(ge=0, description="It begins at byte number × `part_bytes`.")],  # noqa: RUF001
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
            await read_part(request, number, part)
            await asyncio.to_thread(part.commit)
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

    return await preview_in_child(request, await asyncio.to_thread(prepare))
