"""The features that a table may have. Any other may change what its files mean."""

from typing import TYPE_CHECKING

from gpusort.errors import InputError

if TYPE_CHECKING:
    from deltalake import DeltaTable

# A table may allow deletion vectors, as long as none of its files has one.
_READ = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
# These ask nothing of a commit that only moves rows.
_KEPT = _READ | {
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "domainMetadata",
    "generatedColumns",
    "invariants",
}
_LAST_READER, _LAST_WRITER = 3, 7  # versions of the protocol, from which on features have names
_IDENTITY_WRITER = 6


def check_readable(log: "DeltaTable", name: str) -> None:
    protocol = log.protocol()
    unknown = set(protocol.reader_features or ()) - _READ
    if protocol.min_reader_version > _LAST_READER:
        unknown.add(f"minReaderVersion {protocol.min_reader_version}")
    if unknown:
        raise InputError(
            f"The Delta table {name!r} has a table feature that gpusort cannot read: "
            f"{', '.join(sorted(unknown))}. Export its current rows to Parquet, and sort those."
        )


def check_rewritable(log: "DeltaTable", name: str) -> None:
    protocol = log.protocol()
    unknown = set(protocol.writer_features or ()) - _KEPT
    if protocol.min_writer_version == _IDENTITY_WRITER:
        unknown.add("identityColumns")
    if protocol.min_writer_version > _LAST_WRITER:
        unknown.add(f"minWriterVersion {protocol.min_writer_version}")
    if unknown:
        raise InputError(
            f"The Delta table {name!r} has a table feature that a rewrite cannot keep: "
            f"{', '.join(sorted(unknown))}. Drop that feature, or sort to another destination."
        )
