"""A table's key-value metadata. It is kept, and what it says of the rows must stay true."""

from collections.abc import Sequence

import pyarrow as pa

from gpusort.formats import geo_metadata, pandas_metadata
from gpusort.formats.json_metadata import Metadata, put_object
from gpusort.spec import SortSpec

# Each repeats the schema for one family of readers, which do without it but believe it if it is
# there. So a result with other columns leaves it out.
_COPIES_OF_SCHEMA = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"parquet.proto.class",
    b"parquet.proto.descriptor",
    b"thrift.class",
    b"thrift.descriptor",
    b"pig.schema",
    b"writer.model.name",
    b"iceberg.schema",
    b"huggingface",
)


def joined_metadata(
    joined: pa.Schema, schemas: Sequence[pa.Schema], files: Sequence[str], *, is_one_file: bool
) -> Metadata:
    """That of the first input, changed to describe them all. Each schema is named by a file."""
    first = schemas[0]
    metadata: Metadata = dict(first.metadata or {})
    if not joined.equals(first):
        metadata = _without_copies_of_schema(metadata)
    frames = [(own, frame) for own in schemas if (frame := pandas_metadata.read(own.metadata))]
    if frames and not (is_one_file and first.equals(joined)):
        put_object(metadata, pandas_metadata.KEY, pandas_metadata.joined(frames, joined))
    geos = [geo_metadata.read(own.metadata) for own in schemas]
    if any(geos):
        put_object(metadata, geo_metadata.KEY, geo_metadata.joined(geos, schemas, files))
    return metadata


def result_metadata(schema: pa.Schema, columns: Sequence[int], spec: SortSpec) -> Metadata:
    """For a file with these of the schema's columns."""
    metadata: Metadata = dict(schema.metadata or {})
    if list(columns) != list(range(len(schema))):
        metadata = _without_copies_of_schema(metadata)
    names, all_names = {schema[column].name for column in columns}, set(schema.names)
    has_all_rows = spec.keeps_all and not spec.in_parts
    if frame := pandas_metadata.read(metadata):
        frame = pandas_metadata.of_result(frame, all_names - names, has_all_rows=has_all_rows)
        put_object(metadata, pandas_metadata.KEY, frame)
    if geo := geo_metadata.read(metadata):
        put_object(
            metadata,
            geo_metadata.KEY,
            geo_metadata.of_result(geo, names, has_all_rows=has_all_rows),
        )
    return metadata


def _without_copies_of_schema(metadata: Metadata) -> Metadata:
    return {key: value for key, value in metadata.items() if key not in _COPIES_OF_SCHEMA}
