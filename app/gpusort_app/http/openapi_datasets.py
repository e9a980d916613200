"""The datasets' share of the OpenAPI document."""

from typing import Any

from gpusort.jobs.dataset import NewDataset
from gpusort.spec import READING_OPTIONS
from gpusort_app.http.download import MEDIA_TYPE
from gpusort_app.http.openapi import GUARDED, SORT_REQUEST
from gpusort_app.http.problems import documented

_ID = "9b1d4f6a0c7e4e35b2a8d3c5f1e07a64"
_DATASET = {
    "id": _ID,
    "name": "stock.csv",
    "bytes": 27,
    "part_bytes": 16_777_216,
    "missing": [0],
    "expires_at": "2026-01-16T09:30:00Z",
}
_PREVIEW = {
    "format": "csv",
    "columns": [
        {"name": "item", "type": "text", "sortable": True},
        {"name": "price", "type": "number", "sortable": True},
    ],
    "rows": [["nut", "10"], ["bolt", "9.5"]],
    "is_partial": False,
}


def _answer(status: int, description: str, example: object) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"description": description, "content": {"application/json": {"example": example}}}
    }


LIST = GUARDED
GET = GUARDED | documented({404: f"There is no dataset {_ID!r}."})
CREATE = (
    GUARDED
    | documented(
        {
            413: "The upload is over this service's limit of 1,000,000 bytes.",
            422: "Bad 'bytes': Input should be greater than or equal to 0.",
        }
    )
    | _answer(201, "The dataset. `Location` is its address.", _DATASET)
)
PART = GET | documented(
    {
        409: "A job has used the dataset 'stock.csv', so its parts can no longer change.",
        422: "Part 0 must have 27 bytes, but the request has 26.",
        507: "The service's data dir is full. Free some space and try again.",
    }
)
PREVIEW = (
    GET
    | documented(
        {
            409: "The dataset 'stock.csv' lacks 1 part(s).",
            422: "'stock.csv' looks like UTF-16 or UTF-32. Say which, as in encoding=utf-16.",
        }
    )
    | _answer(200, "The preview", _PREVIEW)
)

# These routes read their body and their query themselves.
CREATE_REQUEST = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": NewDataset.model_json_schema(),
                "example": {"name": "stock.csv", "bytes": 27},
            }
        },
    }
}
PART_REQUEST = {
    "requestBody": {
        "required": True,
        "content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}},
    }
}
PREVIEW_REQUEST = {
    "parameters": [own for own in SORT_REQUEST["parameters"] if own["name"] in READING_OPTIONS]
}
