"""The `by` option: which columns to sort by, and how."""

import difflib
from collections.abc import Sequence
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from gpusort.errors import InputError

TextType = Literal["text", "number", "size", "date"]
Modifier = Literal[
    "asc", "desc", "nulls-first", "nulls-last", "nocase", "natural", "length", TextType
]

_RIVALS = (
    {"asc", "desc"},
    {"nulls-first", "nulls-last"},
    {"text", "number", "size", "date"},
    {"nocase", "length", "number", "size", "date"},
    {"natural", "length", "number", "size", "date"},
)
_NAMES_SHOWN, _NAME_LENGTH = 30, 60


class SortKey(BaseModel):
    """A column, by its name or else its 0-based position, and how to compare it."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    column: str
    modifiers: tuple[Modifier, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        if isinstance(given, dict) and not given.keys() <= cls.model_fields.keys():
            raise ValueError('write a key as {"column": "price", "modifiers": ["desc"]}')
        if not isinstance(given, str | int):
            return given
        column, *modifiers = str(given).split(":")
        if not column:
            raise ValueError("a key names no column; write it as column or column:desc")
        modifiers = [modifier.strip().lower() for modifier in modifiers]
        if unknown := [word for word in modifiers if word not in get_args(Modifier)]:
            raise ValueError(
                f"{unknown[0]!r} is none of the modifiers {', '.join(get_args(Modifier))}. "
                'For a name that holds a colon, give {"column": NAME} in JSON'
            )
        return {"column": column, "modifiers": modifiers}

    @field_validator("column")
    @classmethod
    def _is_unicode(cls, name: str) -> str:
        name.encode()  # raises for half a surrogate pair, with which no job can be stored
        return name

    @field_validator("modifiers")
    @classmethod
    def _agree(cls, modifiers: tuple[Modifier, ...]) -> tuple[Modifier, ...]:
        for rivals in _RIVALS:
            if len(clash := sorted(rivals.intersection(modifiers))) > 1:
                raise ValueError(f"{clash[0]} and {clash[1]} contradict each other; drop one")
        return modifiers

    @property
    def descending(self) -> bool:
        return "desc" in self.modifiers

    @property
    def nulls_first(self) -> bool:
        return "nulls-first" in self.modifiers

    @property
    def collates(self) -> bool:
        """Whether strings compare otherwise than by their bytes."""
        return not {"nocase", "natural", "size", "length"}.isdisjoint(self.modifiers)

    @property
    def by_length(self) -> bool:
        return "length" in self.modifiers

    @property
    def text_type(self) -> TextType | None:
        return next((kind for kind in get_args(TextType) if kind in self.modifiers), None)

    @property
    def position(self) -> int | None:
        digits = self.column.strip()
        return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else None

    def matches(self, names: Sequence[str]) -> list[int]:
        """The columns of this exact name, or else of this name in any case and spacing."""
        loose = loosely(self.column)
        exact = [index for index, name in enumerate(names) if name == self.column]
        return exact or [i for i, name in enumerate(names) if loosely(name) == loose]

    def settled(self, name: str, descending: bool) -> Self:
        """With the column's own name, and the job's direction unless it has its own."""
        inherits = descending and not {"asc", "desc"} & set(self.modifiers)
        modifiers = (*self.modifiers, "desc") if inherits else self.modifiers
        return self.model_copy(update={"column": name, "modifiers": modifiers})


def loosely(name: str) -> str:
    """What names share that differ only in case and outer spaces."""
    return name.strip().casefold()


def find_columns(
    keys: Sequence[SortKey] | None,
    names: Sequence[str],
    descending: bool,
    file: str,
    paths: Sequence[str] = (),
) -> list[tuple[int, SortKey]]:
    """Each key's position among `names`. With no keys, every column is one.

    A name that no column has may be among the `paths` to nested values, such as user.town. They
    are numbered on from the columns.
    """
    if keys is None:
        found = [(index, SortKey(column=name)) for index, name in enumerate(names)]
    else:
        found = [(_find_column(key, names, paths, file), key) for key in keys]
    known = [*names, *paths]
    return [(index, key.settled(known[index], descending)) for index, key in found]


def advised_by(
    given: Sequence[SortKey] | None,
    found: Sequence[SortKey],
    index: int,
    kind: TextType,
    option: str = "by",
) -> str:
    """For a message: the whole `option`, with this type for one of its keys that were `found`."""
    names, in_words = [key.column for key in found], f"the modifier {kind} on that key in {option}"
    if len(names) > _NAMES_SHOWN:
        return in_words
    keys = given or [SortKey(column=_address(names, place)) for place in range(len(names))]
    if not all(_can_be_typed(key.column) for key in keys):
        return in_words
    words = [[key.column, *key.modifiers] for key in keys]
    others = [word for word in keys[index].modifiers if word not in get_args(TextType)]
    words[index] = [keys[index].column, kind, *others]
    return f"{option}=" + ",".join(map(":".join, words))


def _address(names: Sequence[str], position: int) -> str:
    """What `by` can call a column: its name if that will do, and else its position."""
    name = names[position]
    if _can_be_typed(name) and names.count(name) == 1:
        return name
    address = str(position)
    while SortKey(column=address).matches(names):  # a name would win over the position
        address = f"0{address}"
    return address


def _can_be_typed(name: str) -> bool:
    # U+FFFD stands for bytes that are not UTF-8.
    is_legible = name.isprintable() and name == name.strip() and 0 < len(name) <= _NAME_LENGTH
    return is_legible and set(name).isdisjoint(",:\ufffd")


def _find_column(key: SortKey, names: Sequence[str], paths: Sequence[str], file: str) -> int:
    matches = key.matches(names)
    if len(matches) > 1:
        raise InputError(
            f"{file!r} has several columns called {key.column!r}. "
            f"Choose one by its position: {' or '.join(map(str, matches[:_NAMES_SHOWN]))}."
        )
    if matches:
        return matches[0]
    if key.position is not None and key.position < len(names):
        return key.position
    if len(matches := key.matches(paths)) > 1:
        raise InputError(
            f"{file!r} has several nested values called {key.column!r}. "
            "Spell one exactly, or rename it."
        )
    if matches:
        return len(names) + matches[0]
    shown = ", ".join(repr(name[:_NAME_LENGTH]) for name in names[:_NAMES_SHOWN]) or "none"
    cure = f"Its columns, numbered from 0, are {shown}{', ...' * (len(names) > _NAMES_SHOWN)}."
    if alike := difflib.get_close_matches(key.column[:200], [*names[:1000], *paths[:1000]], n=1):
        cure = f"Did you mean {alike[0]!r}? {cure}"
    raise InputError(f"{file!r} has no column {key.column!r}. {cure}")
