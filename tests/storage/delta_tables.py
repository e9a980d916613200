"""Real Delta tables, which deltalake writes and reads back."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from object_store import KEY, SECRET

MAPPED = {"delta.columnMapping.mode": "name"}
PARTITION_VALUES = {
    "text": ["a b/%41:é", "007", None],
    "day": [date(2026, 1, 15), None, date(1, 1, 1)],
    "time": [datetime(2026, 1, 15, 1, 2, 3, 456789, UTC), datetime(1960, 1, 1, tzinfo=UTC), None],
    "small": pa.array([-1, None, 7], pa.int8()),
    "price": [Decimal("1.50"), Decimal("0.01"), None],
    "flag": [True, False, None],
    "ratio": [1e30, 0.1, None],
}


class Table:
    def __init__(self, folder, s3=None, name="table"):
        self.files, self.url, self._options = folder.files, folder / name, None
        if self.url.startswith("s3://"):
            self._options = {
                "aws_endpoint": s3.endpoint,
                "aws_region": "us-east-1",
                "aws_access_key_id": KEY,
                "aws_secret_access_key": SECRET,
                "aws_allow_http": "true",
            }

    def append(self, rows, **options):
        options = {"mode": "append", "storage_options": self._options} | options
        write_deltalake(self.url, pa.table(rows), **options)
        return self

    def open(self, version=None):
        return DeltaTable(self.url, version, self._options)

    def query(self, sql, version=None):
        return pa.table(QueryBuilder().register("t", self.open(version)).execute(sql).read_all())

    def rows(self, version=None):
        """By their column `id`."""
        return self.query("SELECT * FROM t ORDER BY id", version).to_pylist()

    def ids(self):
        return [row["id"] for row in self.rows()]

    def actions(self, kind, version=None):
        """Those of one commit, which is the last by default."""
        lines = self.files.cat_file(self._commit(version)).splitlines()
        return [action[kind] for action in map(json.loads, lines) if kind in action]

    def commit(self, *actions):
        """For what only other engines write."""
        lines = "\n".join(map(json.dumps, actions))
        self.files.pipe_file(self._commit(self.open().version() + 1), lines.encode())

    def change_columns(self, change, **settings):
        (metadata,) = self.actions("metaData", 0)
        schema = json.loads(metadata["schemaString"])
        change(schema["fields"])
        metadata["configuration"] |= settings
        self.commit({"metaData": metadata | {"schemaString": json.dumps(schema)}})

    def read_file(self, add):
        data = self.files.cat_file(f"{self.url}/{unquote(add['path'])}")
        return pq.read_table(pa.BufferReader(data))

    def strays(self):
        """The files in its folder that no version names."""
        versions = range(self.open().version() + 1)
        named = {unquote(add["path"]) for own in versions for add in self.actions("add", own)}
        root = self.url.removeprefix("s3://") + "/"
        found = {path.removeprefix(root) for path in self.files.find(root)}
        return {path for path in found - named if not path.startswith("_delta_log/")}

    def _commit(self, version):
        version = self.open().version() if version is None else version
        return f"{self.url}/_delta_log/{version:020}.json"


def with_days(table, **options):
    """Two partitions of two files each, and a row that was deleted."""
    for ids in ([5, 2, 7, 8], [1, 6, 3, 4]):
        rows = {"id": ids, "day": [own % 2 for own in ids], "text": [f"row {own}" for own in ids]}
        table.append(rows, partition_by="day", **options)
    table.open().delete("id = 7")
    return table
