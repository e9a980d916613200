"""The name=value folders of `partition_by`. Its columns are the job's first keys."""

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.columns import column_of
from gpusort.devices import Buffer, Device
from gpusort.errors import InputError
from gpusort.formats.base import Reader
from gpusort.hive import folder_name
from gpusort.keys import Array
from gpusort.pipeline.groups import count_groups, group_borders
from gpusort.spec import SortSpec
from gpusort.storage.parts import MOST_FOLDERS, too_many_folders

_LONGEST_NAME = 255  # bytes, in Linux's file systems


class Folders:
    def __init__(self, spec: SortSpec, reader: Reader) -> None:
        self._reader, self._count = reader, len(spec.partition_by or ())

    def check_columns(self) -> None:
        """Before any row is read."""
        for number, column in enumerate(self._columns):
            if not column or column in self._columns[:number]:
                raise InputError(
                    f"partition_by would make folders called {folder_name(column, 'value')!r}, "
                    "but each level needs a name of its own. Give each column once, and one that "
                    "has a name."
                )
            if pa.types.is_floating(self._reader.key_type(number)):
                raise InputError(
                    f"The column {column!r} holds floats, whose spelling in a folder's name would "
                    "not keep every value. Name integers, strings or dates in partition_by."
                )

    def check_count(self, device: Device, batch: Batch[Buffer]) -> None:
        """Of any sorted batch, so that the first run mostly tells."""
        if self._count and count_groups(device, batch, self._count) > MOST_FOLDERS:
            raise too_many_folders()

    @property
    def of_nothing(self) -> str:
        """Where the empty part of a result without rows lies. Readers then find all its columns."""
        return "/".join(folder_name(column, None) for column in self._columns)

    def of(self, device: Device, batch: Batch[Buffer], stop: int) -> tuple[list[str], list[int]]:
        """The folders of a sorted batch's rows up to `stop`, and the row at which each ends."""
        if not self._count or not stop:
            return [""], [stop]
        with device.working("format"):
            rows = device.rows.slice(batch, 0, stop)
        self.check_count(device, rows)
        borders = group_borders(device, rows, self._count, "format")
        with device.working("format"):
            keys = rows.by_keys(range(self._count)).without_payload()
            heads = device.rows.download(device.rows.take(keys, device.from_host(borders[:-1])))
        steps = [self._names(heads, number) for number in range(self._count)]
        return ["/".join(own) for own in zip(*steps, strict=True)], borders[1:].tolist()

    @property
    def _columns(self) -> list[str]:
        return [key["column"] for key in self._reader.keys[: self._count]]

    def _names(self, heads: Batch[Array], number: int) -> list[str]:
        column, kind = self._columns[number], self._reader.key_type(number)
        values = pa.nulls(heads.rows)
        if fields := heads.by_keys([number]).fields:  # its nulls, and then its values
            lanes = (heads.lanes[field.lane] for field in fields[:2])
            values = column_of(kind).from_lanes(heads.rows, lanes, False)
        try:
            texts = values.cast(pa.large_string()).to_pylist()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"The column {column!r} has a value that is not UTF-8 text, so it cannot name a "
                "folder. Name another in partition_by or, for a text file, give its encoding."
            ) from None
        names = [folder_name(column, text) for text in texts]
        for name in names:
            if len(name.encode()) > _LONGEST_NAME:
                raise InputError(
                    f"The folder {name[:60]!r}... would have a name of over {_LONGEST_NAME} bytes. "
                    "Name a column of shorter values in partition_by."
                )
        return names
