"""The columns that the `name=value` folders of Parquet or Arrow inputs stand for."""

import re
from collections.abc import Sequence

import pyarrow as pa

from gpusort.errors import InputError
from gpusort.formats.input import Input

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def folder_fields(inputs: Sequence[Input]) -> list[pa.Field]:
    """The constants that are columns: of integers if all their values are plainly so."""
    constants = [{own.name: own for own in source.constants} for source in inputs]
    fields = []
    for name in dict.fromkeys(name for of_input in constants for name in of_input):
        found = [of_input[name] for of_input in constants if name in of_input]
        values = {own.value for own in found}
        is_varied = len(values) > 1 or len(found) < len(inputs)
        if is_varied or not all(own.only_if_varied for own in found):
            values.discard(None)
            _check_is_unicode(name, values)
            are_integers = values and all(map(_is_plain_integer, values))
            fields.append(pa.field(name, pa.int64() if are_integers else pa.string()))
    return fields


def _check_is_unicode(name: str, values: set[object]) -> None:
    for folder in (f"{name}={value}" for value in values or [""]):
        try:
            folder.encode()
        except UnicodeEncodeError:
            raise InputError(
                f"The folder {folder!r} stands for a column, but its name is not UTF-8. Rename it."
            ) from None


def _is_plain_integer(value: object) -> bool:
    """Such as 7, and not 007 or +7, which would not be written back alike."""
    if not isinstance(value, str) or not _PLAIN_INTEGER.fullmatch(value):
        return False
    return -(2**63) <= int(value) < 2**63
