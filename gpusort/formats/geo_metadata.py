"""GeoParquet's description of a table's geometry columns, which includes their bounds."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from gpusort.errors import InputError
from gpusort.formats.json_metadata import JsonObject, read_object

KEY = b"geo"

_DEFAULT_CRS = ("OGC", "CRS84")
_SAME_AS_DEFAULT = ("EPSG", "4326")  # GeoParquet always puts the longitude first


def read(metadata: Mapping[bytes, bytes] | None) -> JsonObject | None:
    geo = read_object(metadata, KEY)
    columns = geo.get("columns")
    is_valid = isinstance(columns, dict) and all(isinstance(own, dict) for own in columns.values())
    return geo if is_valid and columns else None


def joined(
    geos: Sequence[JsonObject | None], schemas: Sequence[pa.Schema], files: Sequence[str]
) -> JsonObject:
    """Some of the files have none."""
    described = [geo for geo in geos if geo]
    columns = {}
    for name in dict.fromkeys(name for geo in described for name in geo["columns"]):
        found = [
            (file, geo["columns"].get(name) if geo else None)
            for geo, schema, file in zip(geos, schemas, files, strict=True)
            if name in schema.names or (geo and name in geo["columns"])
        ]
        _check_alike(name, [(file, column) for file, column in found if column is not None])
        columns[name] = _joined_column([column or {} for _, column in found])
    return described[0] | {"columns": columns}


def of_result(geo: JsonObject, names: Collection[str], *, has_all_rows: bool) -> JsonObject | None:
    """For a file with the columns of these names. None if it has no geometry."""
    columns = {name: dict(own) for name, own in geo["columns"].items() if name in names}
    if not columns:
        return None
    for column in columns.values():
        if not has_all_rows:
            column.pop("bbox", None)
            if len(_types_of(column)) > 1:
                column["geometry_types"] = []  # which says that they are not known
        if not all(name in names for name in _covering_columns(column)):
            del column["covering"]
    primary = next((name for name in columns if name == geo.get("primary_column")), None)
    return geo | {"primary_column": primary or next(iter(columns)), "columns": columns}


def _check_alike(name: str, columns: Sequence[tuple[str, JsonObject]]) -> None:
    (first_file, first), *others = columns
    for file, column in others:
        for (what, own), wanted in zip(
            _meaning(column).items(), _meaning(first).values(), strict=True
        ):
            if own != wanted:
                raise InputError(
                    f"The geometry column {name!r} has another {what} in {file!r} than in "
                    f"{first_file!r}. Convert all inputs to one."
                )


def _meaning(column: JsonObject) -> dict[str, Any]:
    """What it takes to tell where on earth the coordinates are."""
    return {
        "coordinate reference system (CRS)": _crs_of(column),
        "coordinate epoch": column.get("epoch"),
        "encoding": column.get("encoding"),
        "kind of edges": (column.get("edges", "planar"), column.get("algorithm", "spherical")),
    }


def _crs_of(column: JsonObject) -> Any:
    """Its id if it has one, since each version of PROJ spells the rest in its own way."""
    if "crs" not in column:
        return _DEFAULT_CRS
    crs = column["crs"]
    if not (isinstance(crs, dict) and isinstance(identifier := crs.get("id"), dict)):
        return crs
    named = identifier.get("authority"), str(identifier.get("code"))
    return _DEFAULT_CRS if named == _SAME_AS_DEFAULT else named


def _joined_column(columns: Sequence[JsonObject]) -> JsonObject:
    """One that is empty is of a file that has the column, but does not describe it."""
    column = dict(next(own for own in columns if own))
    if len(columns) == 1:
        return column
    for claim in ("orientation", "covering"):
        if any(own.get(claim) != column.get(claim) for own in columns):
            column.pop(claim, None)
    types = [_types_of(own) for own in columns]
    every_type = dict.fromkeys(kind for own in types for kind in own)
    column["geometry_types"] = list(every_type) if all(types) else []
    column.pop("bbox", None)
    if bounds := _union([own.get("bbox") for own in columns]):
        column["bbox"] = bounds
    return column


def _union(boxes: Sequence[Any]) -> list[float] | None:
    """None if one is unknown, has other dimensions, or crosses the antimeridian."""
    for box in boxes:
        if not isinstance(box, list) or len(box) not in (4, 6, 8) or len(box) != len(boxes[0]):
            return None
        if not all(isinstance(own, int | float) for own in box) or not box[0] <= box[len(box) // 2]:
            return None
    bounds, half = list(zip(*boxes, strict=True)), len(boxes[0]) // 2
    return [*map(min, bounds[:half]), *map(max, bounds[half:])]


def _types_of(column: JsonObject) -> list[str]:
    types = column.get("geometry_types")
    return list(map(str, types)) if isinstance(types, list) else []


def _covering_columns(column: JsonObject) -> list[str]:
    """Those that hold each row's bounding box."""
    covering = column.get("covering")
    box = covering.get("bbox") if isinstance(covering, dict) else None
    paths = box.values() if isinstance(box, dict) else ()
    return [str(path[0]) for path in paths if isinstance(path, list) and path]
