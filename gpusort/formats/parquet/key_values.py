"""The key-value metadata of a result, among which Arrow's writers store their own schema."""

from collections.abc import Sequence

import pyarrow as pa

from gpusort.formats.json_metadata import Metadata
from gpusort.formats.parquet.encoder import ARROW_SCHEMA, arrow_metadata
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.physical import writable_type
from gpusort.formats.parquet.result_schema import column_in


def key_values(
    result: pa.Schema, joined: pa.Schema, columns: Sequence[int], files: Sequence[ParquetInput]
) -> Metadata:
    """The `result` has these columns of the files' `joined` schema. It stores an Arrow schema only
    if some input does."""
    metadata: Metadata = dict(result.metadata or {})
    model = next((file for file in files if file.schema.stored_arrow is not None), None)
    if model is None:
        return metadata
    stored, fields = model.schema.stored_arrow, []
    assert stored is not None
    for field, column in zip(result, columns, strict=True):
        index = column_in(model, joined, column)
        if index is not None and field.equals(model.schema.arrow[index], check_metadata=True):
            fields.append(stored[index])  # it may say more than pyarrow restores, such as seconds
        else:
            fields.append(field.with_type(writable_type(field.type)))
    only_in_footer = model.schema.key_values.keys() - (stored.metadata or {}).keys()
    inner = {key: value for key, value in metadata.items() if key not in only_in_footer}
    schema = pa.schema(fields, inner or None)
    if schema.equals(stored, check_metadata=True):
        return metadata | {ARROW_SCHEMA: model.schema.key_values[ARROW_SCHEMA]}
    return metadata | arrow_metadata(schema)
