"""Errors as the service reports them (RFC 9457), in an answer or in a failed job."""

import errno
from http import HTTPStatus
from typing import Self

from pydantic import BaseModel, Field

from gpusort.errors import CapacityError, GpusortError, InputError, OptionError, ServiceError
from gpusort.jobs.allowed import ForbiddenError
from gpusort.storage.destinations import DestinationExistsError

_LONGEST_DETAIL = 4000


class Problem(BaseModel):
    """What went wrong."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the cure.")

    @classmethod
    def of(cls, status: int, detail: str) -> Self:
        detail = shortened(detail, _LONGEST_DETAIL)  # it may quote a cell or a name of any size
        return cls(title=HTTPStatus(status).phrase, status=status, detail=detail)

    @classmethod
    def from_error(cls, error: BaseException) -> Self:
        """Only our own messages reach the user. Others may hold paths or internals."""
        match error:
            case ServiceError(status=int(status)):
                return cls.of(status, str(error))
            case ForbiddenError():
                return cls.of(403, str(error))
            case DestinationExistsError():
                return cls.of(409, str(error))
            case OptionError() | InputError() | CapacityError():
                return cls.of(422, str(error))
            case GpusortError():
                return cls.of(500, str(error))
            case OSError(errno=errno.ENOSPC | errno.EDQUOT):
                return cls.of(507, "The service's data dir is full. Free some space and try again.")
            case OSError(strerror=str(reason)):
                return cls.of(
                    500,
                    f"The service could not use the job's files: {reason}. Check that the API and "
                    "the workers have the same --data-dir, and may write to it.",
                )
            case MemoryError():
                return cls.of(500, "The host ran out of memory. Sort less at once, or add memory.")
        return cls.of(
            500,
            f"An unexpected {type(error).__name__} stopped the work. "
            "The service's log has the details; please report them.",
        )


def shortened(text: str, length: int) -> str:
    """The middle goes, so that a message keeps both its cause and its cure."""
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"
