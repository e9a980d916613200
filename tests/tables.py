"""What the tests of Parquet and Arrow inputs share: a way to sort tables as files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpusort import InputError
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec


class TableSorter:
    def __init__(self, suffix, group, folder, *, is_tight=False):
        self.suffix, self.folder, self._group = suffix, folder, group
        self._limits = Limits(2**20, 2**16, folder) if is_tight else group.limits
        self.out = folder / f"out.{suffix}"

    def __call__(self, *tables, **options):
        """Each table becomes a file: 0.SUFFIX, 1.SUFFIX and so on."""
        paths = [self.write(str(number), table) for number, table in enumerate(tables)]
        return self.files(*paths, **options)

    def files(self, *sources, **options):
        with self._group.within(self._limits):
            self.report = sort_files(sources, self.out, parse_spec(options), self._group)
        if self.suffix == "parquet":
            return pq.ParquetFile(self.out).read()
        return pa.ipc.open_file(self.out).read_all()

    def order(self, column, by="k"):
        """Where the rows come from."""
        return self({"k": column, "row": range(len(column))}, by=by)["row"].to_pylist()

    def refusal(self, *tables, **options):
        with pytest.raises(InputError) as raised:
            self(*tables, **options)
        return str(raised.value).replace(f"{self.folder}/", "").replace(f".{self.suffix}", "")

    def write(self, name, table):
        table, path = pa.table(table), self.folder / f"{name}.{self.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.suffix == "parquet":
            pq.write_table(table, path, row_group_size=50)
        else:
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, max_chunksize=50)
        return path
