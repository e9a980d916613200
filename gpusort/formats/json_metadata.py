"""Values of a table's metadata that are JSON objects."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

Metadata: TypeAlias = dict[bytes, bytes]
JsonObject: TypeAlias = dict[str, Any]


def read_object(metadata: Mapping[bytes, bytes] | None, key: bytes) -> JsonObject:
    """It is empty if the value is absent or something else, which is then carried along unread."""
    try:
        content = json.loads((metadata or {}).get(key, b"{}"))
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def put_object(metadata: Metadata, key: bytes, content: JsonObject | None) -> None:
    """What has not changed keeps its spelling. None removes the key."""
    if content is None:
        del metadata[key]
    elif content != read_object(metadata, key):
        metadata[key] = json.dumps(content).encode()
