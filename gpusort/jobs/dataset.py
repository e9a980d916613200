"""A dataset: a file that is uploaded in parts, and that any number of jobs may then sort."""

import mmap
from collections.abc import Container
from datetime import datetime
from http import HTTPStatus
from typing import Literal

from pydantic import BaseModel, Field

from gpusort.errors import ServiceError

# Small parts lose little when a connection breaks, and large ones need few requests.
_LEAST_PART_BYTES, _USUAL_MOST_PART_BYTES = 16 << 20, 64 << 20
_USUAL_PARTS, _MOST_PARTS = 40, 4096


class NewDataset(BaseModel, extra="forbid"):
    """The file that is to be uploaded."""

    name: str = Field(min_length=1, max_length=255, description="Its suffix may tell its format.")
    bytes: int = Field(ge=0)


class Dataset(BaseModel):
    """A file that is uploaded in parts."""

    id: str
    name: str
    bytes: int
    part_bytes: int = Field(description="The size of every part but the last.")
    missing: list[int] = Field(description="The numbers of the parts still to send, from 0.")
    expires_at: datetime = Field(description="When it is removed, unless it is used before.")


class DatasetRecord(BaseModel, frozen=True):
    """What never changes about a dataset. A field added here needs a default."""

    version: Literal[1] = 1
    id: str
    owner: str
    name: str
    bytes: int
    part_bytes: int
    retention_seconds: float

    @property
    def part_count(self) -> int:
        return -(-self.bytes // self.part_bytes)

    def missing_from(self, stored: Container[int]) -> list[int]:
        return [number for number in range(self.part_count) if number not in stored]

    def span_of(self, number: int) -> range:
        """Where a part lies in the file."""
        return range(self.bytes)[number * self.part_bytes : (number + 1) * self.part_bytes]


def choose_part_bytes(size: int) -> int:
    """The parts are nearly equal, so that the last is long enough to hold a table's footer. They
    share no page, since hosts on a network file system write whole pages."""
    if size <= _LEAST_PART_BYTES:
        return _LEAST_PART_BYTES
    wanted = min(max(-(-size // _USUAL_PARTS), _LEAST_PART_BYTES), _USUAL_MOST_PART_BYTES)
    count = min(-(-size // wanted), _MOST_PARTS)
    return -(-size // (count * mmap.PAGESIZE)) * mmap.PAGESIZE


def no_dataset(dataset_id: str) -> ServiceError:
    return ServiceError(
        f"There is no dataset {dataset_id[:100]!r}. It may have expired or been deleted. "
        "Upload it again, beginning with POST /datasets.",
        HTTPStatus.NOT_FOUND,
    )


def lacks_parts(dataset: DatasetRecord, missing: list[int]) -> ServiceError:
    return ServiceError(
        f"The dataset {dataset.name!r} lacks {len(missing)} part(s). "
        f"Send them, beginning with PUT /datasets/{dataset.id}/parts/{missing[0]}.",
        HTTPStatus.CONFLICT,
    )


def already_used(dataset: DatasetRecord) -> ServiceError:
    return ServiceError(
        f"A job has used the dataset {dataset.name!r}, so its parts can no longer change. "
        "Upload the new data as another dataset.",
        HTTPStatus.CONFLICT,
    )
