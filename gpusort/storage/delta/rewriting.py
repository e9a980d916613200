"""What a job may do to a table that is both its source and its destination."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from gpusort.by import SortKey, find_columns
from gpusort.errors import InputError, OptionError
from gpusort.formats.table_keys import TableKey, find_table_keys
from gpusort.spec import SortSpec
from gpusort.storage.delta.columns import physical_schema
from gpusort.storage.delta.features import check_rewritable
from gpusort.storage.delta.partitions import Partition, check_removable, find_partitions
from gpusort.storage.delta.snapshot import Snapshot
from gpusort.storage.destinations import Destination, DestinationExistsError
from gpusort.storage.sources import Source

PART_BYTES = 256 * 2**20


class Rewrite(NamedTuple):
    table: Snapshot
    partitions: list[Partition]
    spec: SortSpec  # for each partition, whose files have the physical names
    key_names: dict[str, str]  # what users call its keys, by those names


def plan_rewrite(sources: Sequence[Source], destination: Destination, spec: SortSpec) -> Rewrite:
    """Raises unless the table would keep all that it has."""
    table = sources[0].table
    if table is None or any(own.table is not table for own in sources):
        raise OptionError(
            f"The Delta table {destination.given!r} can be rewritten from its own rows alone. "
            "Name it as the only source, or sort to another destination."
        )
    if not spec.overwrite:
        raise DestinationExistsError(
            f"The destination {destination.given!r} is the source's own Delta table. "
            "Give overwrite=true to rewrite it in order."
        )
    if option := _changing_option(table, spec):
        raise OptionError(
            f"A Delta table is rewritten with the same rows, columns, format and partitions, so "
            f"{option} does not go with that. Leave it out, or sort to another destination."
        )
    if misfit := spec.misfit("parquet"):
        raise OptionError(f"{table.name!r} is read as parquet, but {misfit}.")
    check_rewritable(table.log, table.name)
    check_removable(table)
    _refuse_variants(table)
    defaults: dict[str, object] = {"partition_by": None, "output_format": None}
    if not (spec.part_rows or spec.part_bytes):
        defaults["part_bytes"] = PART_BYTES
    spec, key_names = _with_physical_keys(table, spec.model_copy(update=defaults))
    return Rewrite(table, find_partitions(table, sources), spec, key_names)


def _changing_option(table: Snapshot, spec: SortSpec) -> str | None:
    partition_columns = find_columns(spec.partition_by or (), table.schema.names, False, table.name)
    partitioning = [key.column for _, key in partition_columns]
    changes = {
        "unique": spec.unique,
        "limit": spec.limit is not None,
        "columns": spec.columns is not None,
        f"output={spec.output}": spec.output != "sorted",
        f"output_format={spec.output_format}": spec.output_format not in (None, "parquet"),
        f"format={spec.implied_format}": spec.implied_format not in (None, "parquet"),
        "partition_by": partitioning not in ([], table.partition_columns),
    }
    return next((option for option, is_given in changes.items() if is_given), None)


def _refuse_variants(table: Snapshot) -> None:
    """They would be written as the structs that Arrow takes them for."""

    def has_variant(kind: object) -> bool:
        if not isinstance(kind, dict):
            return kind == "variant"
        within = (kind.get(own) for own in ("type", "elementType", "keyType", "valueType"))
        return any(map(has_variant, [*within, *kind.get("fields", ())]))

    if has_variant(json.loads(table.log.schema().to_json())):
        raise InputError(
            f"The Delta table {table.name!r} has a column of the type variant, which a rewrite "
            "cannot keep. Sort to another destination."
        )


def _with_physical_keys(table: Snapshot, spec: SortSpec) -> tuple[SortSpec, dict[str, str]]:
    schema, names = physical_schema(table.schema, table.settings), {}

    def physical(keys: Sequence[TableKey]) -> tuple[SortKey, ...]:
        """Less the partition columns, which have one value in each partition."""
        found = []
        for own in keys:
            if table.schema.names[own.column] not in table.partition_columns:
                name = _dotted_name(schema[own.column], own.path)
                names[name] = own.key.column
                found.append(own.key.model_copy(update={"column": name}))
        return tuple(found)

    keys, leading = find_table_keys(table.schema, spec, table.name), len(spec.per or ())
    per, order = physical(keys[:leading]), physical(keys[leading:])
    if not (per or order) and spec.shuffle is None:
        raise OptionError(
            f"The keys are partition columns of {table.name!r}, which cannot order the rows within "
            "a partition. Name another column."
        )
    changes: dict[str, object] = {"per": per or None, "by": None, "cluster": None}
    if spec.cluster and len(order) > 1:
        changes["cluster"] = order
    elif spec.shuffle is None:
        changes |= {"per": None, "by": (*per, *order)}
    return spec.model_copy(update=changes), names


def _dotted_name(field: pa.Field, path: Sequence[int]) -> str:
    steps = [field.name]
    for position in path:
        field = field.type[position]
        steps.append(field.name)
    return ".".join(steps)
