"""Folders named `column=value`, as Hive, Spark, DuckDB, Polars and Arrow know them."""

import re
from urllib.parse import unquote

NULL = "__HIVE_DEFAULT_PARTITION__"

_SPECIAL = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")  # Hive's own list


def folder_name(column: str, value: str | None) -> str:
    name = _escaped(column)
    if name.startswith("."):  # readers would pass over a hidden folder
        name = _escape(".") + name[1:]
    if value is None:
        return f"{name}={NULL}"
    if value == NULL:  # this text is no null
        return f"{name}={_escape('_')}{NULL[1:]}"
    return f"{name}={_escaped(value)}"


def is_partition(name: str) -> bool:
    """Whether a folder of this name stands for a column's value."""
    return "=" in name and not name.startswith(("=", "."))


def column_and_value(name: str) -> tuple[str, str | None]:
    """The reverse of `folder_name`."""
    column, _, value = name.partition("=")
    return _unescaped(column), None if value == NULL else _unescaped(value)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda match: _escape(match[0]), text)


def _escape(character: str) -> str:
    return f"%{ord(character):02X}"


def _unescaped(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:  # its writer escaped nothing, as in "50%discount"
        return text
