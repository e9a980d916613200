"""Flags made from a pydantic model's fields, so that each option is declared once."""

import argparse
from typing import Any

from pydantic import BaseModel

from gpusort.jobs.flags import DeviceFlags, flag_for
from gpusort.spec import REPEATABLE

_SHORT_FLAGS = {"descending": "-r", "unique": "-u"}  # those of Unix's sort


def add_flags(parser: argparse.ArgumentParser, model: type[BaseModel]) -> None:
    """Values stay text, and flags that are not given stay absent: the model judges both."""
    for name, field in model.model_fields.items():
        flag, description = flag_for(name), (field.description or "").replace("%", "%%")
        if field.annotation is bool:
            flags = [_SHORT_FLAGS[name], flag] if name in _SHORT_FLAGS else [flag]
            parser.add_argument(
                *flags, dest=name, action="store_true", default=None, help=description
            )
            continue
        if field.annotation == bool | None:
            parser.add_argument(
                flag, dest=name, nargs="?", const=True, metavar="BOOL", help=description
            )
            parser.add_argument(
                flag_for(f"no_{name}"),
                dest=name,
                action="store_const",
                const=False,
                help=f"{flag} false",
            )
            continue
        if field.default and "Default:" not in description:
            description += f" Default: {field.default}."
        metavar = name.rpartition("_")[2].upper()
        action = "append" if name in (*REPEATABLE, "allow_path") else "store"
        parser.add_argument(flag, dest=name, action=action, metavar=metavar, help=description)


def given_flags(arguments: argparse.Namespace, model: type[BaseModel]) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(arguments).items()
        if name in model.model_fields and value is not None
    }


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    """For commands that open devices themselves."""
    add_flags(parser, DeviceFlags)
    parser.set_defaults(devices="auto")
