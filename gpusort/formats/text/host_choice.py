"""Where the devices' evidence leaves a key's type in doubt, the host reads its whole column."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from gpusort.batches import Batch
from gpusort.devices import Buffer
from gpusort.figures.progress import Meter
from gpusort.formats.base import EachShare, Job, Share
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.examiner import Examiner
from gpusort.formats.text.keys import in_chunks, key_lanes
from gpusort.formats.text.stored_cells import stored_cells
from gpusort.memory.tiers import Stored
from gpusort.text.cells import Column
from gpusort.text.dialect import Dialect


def choose_on_host(
    unsure: Sequence[int],
    examiner: Examiner,
    dialect: Dialect,
    job: Job,
    each_share: EachShare,
    meter: Meter,
) -> None:
    """For the keys of these numbers."""
    store = job.store

    def set_aside(share: Share) -> tuple[list[tuple[Sequence[Block], int]], list[list[Stored]]]:
        sizes, columns, device = [], [list[Batch[Buffer]]() for _ in unsure], share.device
        for blocks, batch in examiner.later_pass(share, is_last=False):
            sizes.append((blocks, batch.rows))
            for column, number in zip(columns, unsure, strict=True):
                column.append(Batch(batch.rows, key_lanes(batch, number)[:2]))
            meter.report("parse", 1)
        stored: list[list[Stored]] = []
        for column in columns:
            with device.working("parse"):
                cells = device.rows.join(column)
            stored.append([])
            for chunk in in_chunks(cells, share):
                with device.working(None):
                    # A copy, since a view would keep the share's whole column in memory.
                    on_host = chunk.moved(lambda own: list(map(device.to_host, own)))
                stored[-1].append(store.keep(on_host, None))
        return sizes, stored

    shares = list(each_share(set_aside))
    sizes = [own for sizes, _ in shares for own in sizes]
    first_rows = list(accumulate((rows for _, rows in sizes), initial=0))

    def place(row: int) -> str:
        index = bisect_right(first_rows, row) - 1
        return examiner.parser.place(*sizes[index], row - first_rows[index])

    for index, number in enumerate(unsure):
        key, advice = examiner.keys[number], partial(job.spec.advice, dialect.keys, number)
        column = Column(key.key.column, place, advice, key.drops_ties)
        chunks = [chunk for _, columns in shares for chunk in columns[index]]
        with job.timeline.span("read"):
            key.adopt(dialect.reading(stored_cells(column, chunks, store), key.key))
        for chunk in chunks:
            store.release(chunk)
    store.start_new_file()
