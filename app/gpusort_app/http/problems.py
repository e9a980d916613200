"""Every error leaves as `application/problem+json`."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from gpusort.errors import GpusortError
from gpusort.jobs.connection import REDIS_AWAY, RedisRefusal, error_code
from gpusort.jobs.problem import Problem

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RETRY_SOON = {"Retry-After": "2"}


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def documented(examples: Mapping[int, str]) -> dict[int | str, dict[str, Any]]:
    """OpenAPI answers for a route's errors, from an example `detail` for each status."""
    schema = {"$ref": "#/components/schemas/Problem"}
    answers: dict[int | str, dict[str, Any]] = {
        "default": {"description": "Any other error", "content": {MEDIA_TYPE: {"schema": schema}}}
    }
    for status, detail in examples.items():
        example = Problem.of(status, detail).model_dump()
        answers[status] = {"content": {MEDIA_TYPE: {"schema": schema, "example": example}}}
    return answers


def answer_errors_as_problems(app: FastAPI) -> None:
    # Starlette logs what only the handler for Exception catches, so expected errors are named.
    expected = (HTTPException, RequestValidationError, ClientDisconnect, GpusortError, *REDIS_AWAY)
    for kind in (*expected, RedisRefusal, OSError, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem_response(
                Problem.of(error.status_code, _explain(request, error)), error.headers
            )
        case RequestValidationError():
            faults = (f"Bad {fault['loc'][-1]!r}: {fault['msg']}." for fault in error.errors())
            return problem_response(Problem.of(422, " ".join(faults)))
        case ClientDisconnect():
            return problem_response(Problem.of(400, "The upload broke off. Send it again."))
    if isinstance(error, REDIS_AWAY):
        detail = (
            "The service cannot reach Redis, or write to it. Try again shortly. "
            "If this lasts, check that Redis runs and that its disk is not full."
        )
        return problem_response(Problem.of(503, detail), RETRY_SOON)
    if isinstance(error, RedisRefusal):
        log.error("Redis refused a command: %s", error)
        detail = (
            f"Redis refused a command of the service, with {error_code(error)}. "
            "The service's log says which. Allow it in Redis's settings."
        )
        return problem_response(Problem.of(500, detail))
    if isinstance(error, OSError):
        log.error("Could not use the data dir: %s", error)
    return problem_response(Problem.from_error(error))


def _explain(request: Request, error: HTTPException) -> str:
    if error.detail != HTTPStatus(error.status_code).phrase:
        return error.detail
    # The router's own 404 and 405 come with no more than their title.
    return (
        f"There is no route {request.method} {request.scope['path'][:100]}. /docs lists the routes."
    )
