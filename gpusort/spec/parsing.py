"""From what a user has given to checked options, or to an error in the user's words."""

import difflib
from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, PydanticSerializationError

from gpusort.errors import OptionError
from gpusort.spec.sort_spec import SortSpec

Options = TypeVar("Options", bound=BaseModel)

_NEAR = 0.7  # how alike an unknown option must be to a known one, for that to be suggested


def parse_spec(options: Mapping[str, object]) -> SortSpec:
    return parse_options(SortSpec, options)


def parse_options(model: type[Options], options: Mapping[str, object]) -> Options:
    """Check options that came from a user. Raises OptionError."""
    try:
        parsed = model.model_validate(options)
        parsed.model_dump_json()
        return parsed
    except PydanticSerializationError:
        raise OptionError("An option holds half a surrogate pair. Send valid Unicode.") from None
    except ValidationError as error:
        faults = (_explain(fault, list(model.model_fields)) for fault in error.errors())
        raise OptionError(" ".join(faults)) from None


def _explain(fault: ErrorDetails, known: list[str]) -> str:
    option = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        if alike := difflib.get_close_matches(option, known, n=1, cutoff=_NEAR):
            return f"Unknown option {option!r}. Did you mean {alike[0]!r}?"
        return f"Unknown option {option!r}. The options are {', '.join(known)}."
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"Bad option {option!r}: {reason}." if option else f"{reason}."
