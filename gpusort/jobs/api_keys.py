"""API keys, and the TOML file that gives each a name and its own rights."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails

from gpusort.errors import OptionError
from gpusort.storage.place import S3, Place

_FORM = 'Write each key as a line [[keys]], followed by name = "..." and key = "...".'


def check_secret(secret: str) -> None:
    """It has to fit in a header."""
    if not re.fullmatch("[!-~]+", secret):
        raise ValueError("each key must be some printable ASCII, without spaces")


class ApiKey(BaseModel):
    """One `[[keys]]` table of the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(min_length=1, max_length=100)
    key: SecretStr
    allow_path: list[str] = []
    max_stored: ByteSize | None = Field(default=None, ge=0)

    @field_validator("key")
    @classmethod
    def _fits_in_a_header(cls, key: SecretStr) -> SecretStr:
        check_secret(key.get_secret_value())
        return key

    @field_validator("allow_path", mode="before")
    @classmethod
    def _one_or_more(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("allow_path")
    @classmethod
    def _resolved(cls, given: list[str]) -> list[str]:
        """Now, so that a link that is changed later cannot move what a key owns."""
        paths = [os.path.expanduser(path) for path in given]  # noqa: PTH111, Path spoils a URL
        for path in paths:
            if not path.startswith(("/", S3)):
                raise ValueError(f"{path!r} is not an absolute path or an s3:// URL")
        return [Place.of(path).resolved().url for path in paths]


def read_keys_file(path: Path) -> list[ApiKey]:
    """Raises OptionError, whose message never holds a key."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise _bad_file(path, f"{error.strerror}.") from None
    except ValueError as error:
        raise _bad_file(path, f"It is not TOML in UTF-8: {error}. {_FORM}") from None
    tables = document.pop("keys", None)
    if not isinstance(tables, list) or not tables:
        raise _bad_file(path, f"It has no keys. {_FORM}")
    if document:
        raise _bad_file(path, f"It has something other than keys. {_FORM}")

    keys = []
    for number, table in enumerate(tables, 1):
        try:
            keys.append(ApiKey.model_validate(table))
        except ValidationError as error:
            raise _bad_file(path, f"In key number {number}, {_explain(error.errors())}") from None
    return keys


def check_distinct(keys: Sequence[ApiKey]) -> None:
    for index, key in enumerate(keys):
        for earlier in keys[:index]:
            if key.name == earlier.name:
                raise OptionError(f"Two keys are named {key.name!r}. Rename one in --keys-file.")
            if key.key == earlier.key:
                raise OptionError(
                    f"{earlier.name!r} and {key.name!r} have the same key, so nothing tells their "
                    "requests apart. Give each its own in --keys-file."
                )


def _explain(faults: list[ErrorDetails]) -> str:
    # A misspelt field is also a missing one, and the spelling is what helps.
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    if not fault["loc"]:
        return f"a table is expected. {_FORM}"
    field = fault["loc"][0]
    if fault["type"] == "extra_forbidden":
        return f"{field!r} is unknown. The fields are {', '.join(ApiKey.model_fields)}."
    if fault["type"] == "missing":
        return f"{field} is missing. {_FORM}"
    return f"{field} is bad: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."


def _bad_file(path: Path, fault: str) -> OptionError:
    return OptionError(f"Bad --keys-file {str(path)!r}: {fault}")
