"""What the OpenAPI document cannot learn from the routes' signatures, and its examples."""

from typing import Any

from gpusort.spec import COLUMN_LISTS, SortSpec
from gpusort_app.http.download import MEDIA_TYPE
from gpusort_app.http.problems import documented

_ID = "5f0c3a9e7b2d4c81a6e4d09b1c7f2e38"
_QUEUED_JOB = {
    "id": _ID,
    "name": "keys.npy",
    "status": "queued",
    "queue_position": 0,
    "attempts": 0,
    "history": [],
    "spec": {"descending": True, "output": "sorted", "baseline": True},
    "progress": {"phase": "queued", "fraction": 0},
    "created_at": "2026-01-15T09:30:00.000Z",
    "input": {"name": "keys.npy", "format": "npy", "bytes": 8_000_128, "keys": []},
}
# FastAPI drops nulls from examples, so this job has a baseline, and no timeline with host spans.
_SUCCEEDED_JOB = _QUEUED_JOB | {
    "status": "succeeded",
    "queue_position": None,
    "attempts": 1,
    "worker": "node1-9c41e07a",
    "history": [
        {
            "worker": "node1-9c41e07a",
            "started_at": "2026-01-15T09:30:00.002Z",
            "finished_at": "2026-01-15T09:30:00.053Z",
            "outcome": "succeeded",
        }
    ],
    "progress": {"phase": "done", "fraction": 1},
    "started_at": "2026-01-15T09:30:00.002Z",
    "finished_at": "2026-01-15T09:30:00.053Z",
    "expires_at": "2026-01-16T09:30:00.053Z",
    "input": {
        "name": "keys.npy",
        "format": "npy",
        "bytes": 8_000_128,
        "rows": 1_000_000,
        "keys": [{"column": "0", "type": "uint64"}],
    },
    "result": {
        "url": f"/jobs/{_ID}/result",
        "bytes": 8_000_128,
        "rows": 1_000_000,
        "verified": True,
    },
    "metrics": {
        "device_kind": "gpu",
        "device_count": 1,
        "devices": [{"name": "cuda:0", "uuid": "GPU-1b6e4a52", "rows": 1_000_000}],
        "total_seconds": 0.05,
        "sort_seconds": 0.001,
        "rows_per_second": 1e9,
        "bandwidth_bytes_per_second": 1e11,
        "bandwidth_fraction": 0.05,
        "scaling_efficiency": 1,
        "scaling_basis": "single-device",
        "baseline_device_count": 1,
        "phases": [{"name": "runs", "seconds": 0.001, "bytes": 100_000_000}],
        "whole_job": {
            "seconds": 0.025,
            "rows_per_second": 4e7,
            "bytes_per_second": 3.2e8,
            "device_busy_fraction": 0.04,
            "bound_by": "write",
            "scaling_efficiency": 1,
            "baseline_seconds": 0.025,
        },
        "workers": [{"name": "node1-9c41e07a", "rows": 1_000_000}],
    },
}

_BINARY = {"type": "string", "format": "binary"}
_FILE = {MEDIA_TYPE: {"schema": _BINARY}}
_JOB = {"$ref": "#/components/schemas/Job"}
_NO_JOB = f"There is no job {_ID!r}. GET /jobs lists the jobs."

_OPTIONS = SortSpec.model_json_schema()["properties"]
for _typed in (*COLUMN_LISTS, "part_bytes"):
    _OPTIONS[_typed] = {"type": "string", "description": _OPTIONS[_typed]["description"]}
for _repeated in ("source", "dataset"):
    _OPTIONS[_repeated] = {
        "type": "array",
        "items": {"type": "string"},
        "description": _OPTIONS[_repeated]["description"],
    }


def query_parameter(option: str) -> dict[str, Any]:
    """Without a default or an example. /docs and generated clients would send those unasked, and
    an option in the query cannot be given in the body too."""
    schema = {
        key: value for key, value in _OPTIONS[option].items() if key not in ("default", "examples")
    }
    return {"name": option, "in": "query", "description": schema["description"], "schema": schema}


# The route reads its query and its body itself, as a stream.
SORT_REQUEST: dict[str, Any] = {
    "parameters": [query_parameter(option) for option in _OPTIONS],
    "requestBody": {
        "content": {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "properties": {
                        "file": {"type": "array", "items": _BINARY, "minItems": 1},
                        # Without an example, /docs would fill in every option.
                        "spec": {"$ref": "#/components/schemas/SortSpec", "examples": [{}]},
                    },
                },
                "encoding": {"spec": {"contentType": "application/json"}},
                "example": {"spec": {"descending": True}},
            },
            "application/json": {
                "schema": {"$ref": "#/components/schemas/SortSpec"},
                "example": {"source": ["s3://lake/events"], "by": "day:desc"},
            },
            **_FILE,
        }
    },
}

_REFUSALS = {
    401: "This service needs an API key.",
    403: "This service has no API keys, so it refuses requests from other web sites.",
    503: "The service cannot reach Redis, or write to it. Try again shortly.",
}
GUARDED = documented(_REFUSALS)

SORT_ANSWERS = (
    GUARDED
    | documented(
        {
            400: "The multipart body is malformed: it ends before its closing boundary.",
            404: f"There is no dataset {_ID!r}.",
            409: "The destination '/data/sorted.csv' exists. Name another, or give overwrite=true.",
            413: "The upload is over this service's limit of 1,000,000 bytes.",
            422: "Unknown option 'decending'. Did you mean 'descending'?",
            429: "You already have 1,000 jobs in the queue.",
            507: "The service's data dir is full. Free some space and try again.",
        }
    )
    | {
        200: {
            "description": "The job, if it ended within `Prefer: wait`; or the download.",
            "content": {"application/json": {"schema": _JOB, "example": _SUCCEEDED_JOB}, **_FILE},
        },
        202: {
            "description": "The job is accepted. `Location` is its address.",
            "content": {"application/json": {"example": _QUEUED_JOB}},
        },
    }
)

LIST_ANSWERS = GUARDED | documented(
    {422: "Bad 'limit': Input should be greater than or equal to 1."}
)

_OF_A_JOB = GUARDED | documented({404: _NO_JOB})

DELETE_ANSWERS = _OF_A_JOB | documented({409: "It is too late to stop the job."})

CANCEL_ANSWERS = _OF_A_JOB | documented({409: "The job has already succeeded."})

JOB_ANSWERS = _OF_A_JOB | {
    200: {"description": "The job", "content": {"application/json": {"example": _SUCCEEDED_JOB}}}
}

_NO_RESULT = _OF_A_JOB | documented(
    {
        409: f"The job is running. Wait for it: GET /jobs/{_ID} with Prefer: wait=60.",
        410: "The result expired at 2026-01-16 09:30:00 UTC. Submit the job again.",
    }
)

RESULT_ANSWERS = (
    _NO_RESULT
    | documented(
        {416: "The result has 8000128 bytes, none of them in that range. Ask for one within it."}
    )
    | {
        200: {"description": "The sorted file", "content": _FILE},
        206: {"description": "The range that was asked for", "content": _FILE},
    }
)

_TICKET = {
    "url": f"/jobs/{_ID}/result?ticket=1768469700-{'9c41e07a' * 8}",
    "expires_at": "2026-01-15T09:35:00Z",
}
TICKET_ANSWERS = _NO_RESULT | {
    200: {"description": "The link", "content": {"application/json": {"example": _TICKET}}}
}
