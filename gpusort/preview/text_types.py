"""The types of a text's columns, found in the same two steps as those of a job's keys."""

import time
from collections.abc import Callable
from functools import partial

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.lane import ragged_lane
from gpusort.by import SortKey, advised_by
from gpusort.errors import InputError
from gpusort.formats.base import Allowance, Job, Share
from gpusort.formats.text.keys import KeyLanes, TextKey
from gpusort.keys.columns import string_parts
from gpusort.preview import PreviewColumn
from gpusort.text.cells import Cells, Column, trimmed
from gpusort.text.dates import may_be_dates
from gpusort.text.dialect import Dialect
from gpusort.text.json import Json
from gpusort.text.labels import may_be_numbers

NESTED = {b"[": "[…]", b"{": "{…}"}  # JSON's reader has only the first token of such a value

_MOST_SECONDS = 10  # a column that is not plain can take a tenth of one


class ColumnTypes:
    def __init__(self, dialect: Dialect, job: Job, place: Callable[[int], str]) -> None:
        self._dialect, self._job, self._place = dialect, job, place
        self._give_up = time.monotonic() + _MOST_SECONDS

    def column(self, name: str, cells: pa.Array) -> PreviewColumn:
        key = SortKey(column=name)
        if cells.null_count == len(cells):
            return PreviewColumn(name=name, type="text")
        if time.monotonic() > self._give_up:
            return PreviewColumn(name=name, type="unknown")
        try:
            kind = self._plain_type(key, cells.drop_null()) or self._type_on_host(key, cells)
        except InputError as error:
            if isinstance(self._dialect, Json) and NESTED.keys() & cells.to_pylist():
                return PreviewColumn(name=name, type="nested", sortable=False, problem=str(error))
            return PreviewColumn(name=name, type=_likely_type(cells), problem=str(error))
        return PreviewColumn(name=name, type=kind)

    def _plain_type(self, key: SortKey, cells: pa.Array) -> str | None:
        rows, (device,) = len(cells), self._job.group.devices
        text_key = TextKey(key, self._dialect, self._job, rows)
        with device.working("parse"):
            batch = device.rows.upload(Batch(rows, [None, ragged_lane(*string_parts(cells))]))
            lanes, evidence = text_key.examine(KeyLanes(*batch.lanes), rows, device)
        share = Share(0, device, [], Allowance(self._job.store.host.limit, 1, 0))
        text_key.gather(lanes, evidence, rows, 0, share)
        return text_key.type if text_key.choose() else None

    def _type_on_host(self, key: SortKey, cells: pa.Array) -> str:
        column = Column(key.column, self._place, partial(advised_by, [key], [key], 0))
        return self._dialect.reading(Cells(column, [cells]), key).type


def _likely_type(cells: pa.Array) -> str:
    """Of a column that needs an option, or that has stray cells."""
    values = trimmed(cells).drop_null()
    for kind, may_be in (("number", may_be_numbers), ("date", may_be_dates)):
        if 2 * may_be(values).sum() > len(values):
            return kind
    return "text"
