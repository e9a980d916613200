"""The options that say how to read keys. One that no key has used is a mistake."""

from collections.abc import Collection, Sequence

from gpusort.errors import InputError
from gpusort.formats.text.keys import TextKey
from gpusort.spec import SortSpec
from gpusort.text.cells import shown
from gpusort.text.csv import Csv
from gpusort.text.dialect import Dialect
from gpusort.text.keys import wanted_type

_KEYS_SHOWN = 3


def check_key_options(
    spec: SortSpec, dialect: Dialect, keys: Sequence[TextKey], in_use: Collection[str]
) -> None:
    """Once the keys have their types, in an input that has rows. Other columns have used
    the options `in_use`."""
    # A key's :text overrules the options, as its :asc overrules `descending`.
    if all(wanted_type(key) == "text" for key in dialect.keys):
        return
    # An option may be meant for a key that happens to be empty.
    empty_keys = sum(key.is_empty for key in keys)
    if empty_keys and (spec.named_keys or empty_keys == len(keys)):
        return
    is_used = {
        "decimal": any(key.type in ("number", "size") for key in keys),
        "date_format": any(key.form.follows_date_format for key in keys),
        "first_year": any(key.type == "date" for key in keys),
    }
    for option, used in is_used.items():
        if (value := getattr(spec, option)) is not None and not used and option not in in_use:
            found = "; ".join(map(_described, keys[:_KEYS_SHOWN])) or "the lines are text"
            message = f"{option}={value!r} fits no key: {found}. Correct it, or leave it out."
            if option != "date_format" and not isinstance(dialect, Csv):
                message += " Lines and JSON's strings are text unless by says :number or :date."
            raise InputError(message)


def _described(key: TextKey) -> str:
    described = f"{key.key.column[:60]!r} is read as {key.type}"
    if example := key.sample.example():
        return f"{described}, with cells such as {shown(example)}"
    return described
