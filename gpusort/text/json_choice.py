"""Whether a file that is called JSON Lines is one array instead. A line may be an array too."""

import re

from gpusort.errors import InputError
from gpusort.spec import SortSpec
from gpusort.text.json import Json, JsonArray, JsonLines
from gpusort.text.json_array import after_spaces
from gpusort.text.source import File, Text

_BEGINS_NESTED = re.compile(rb"\[\s*[\[{]")


def lines_or_array(text: Text, spec: SortSpec, *, is_only_input: bool) -> Json:
    filled = (own for own in text.files if after_spaces(text.data, own.start, own.stop) < own.stop)
    file = next(filled, None)
    if file is not None and not spec.skip_rows and _is_array(text, file, spec, is_only_input):
        return JsonArray(text, spec)
    return JsonLines(text, spec)


def _is_array(text: Text, file: File, spec: SortSpec, is_only_input: bool) -> bool:
    opening = after_spaces(text.data, file.start, file.stop)
    if text.data[opening] != ord("["):
        return False
    stop = text.after_line(opening, file)
    line = text.data[opening:stop].tobytes().rstrip()
    if (following := after_spaces(text.data, stop, file.stop)) < file.stop:
        return line.endswith((b"[", b"{", b",")) or text.data[following] in b",]"
    # Were this lone line a record, it would have no names, and a nested value would be no key.
    positions = [key.position for key in spec.named_keys] or [0]
    if None in positions or (0 in positions and _BEGINS_NESTED.match(line)):
        return True
    if is_only_input and not spec.named_keys and _has_like_values(line):
        raise InputError(
            f"{file.name!r} holds one array, on one line. Set format=json to sort its values, "
            "or by=0 if it is a record of JSON Lines."
        )
    return False


def _has_like_values(line: bytes) -> bool:
    """Several strings, or several values of which none is one."""
    values = re.sub(rb'"(?:[^"\\]|\\.)*+"', b'"', line).split(b",")
    return len(values) > 1 and len({b'"' in value for value in values}) == 1
