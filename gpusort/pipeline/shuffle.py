"""A shuffle is a sort by a random word, which depends only on the seed and on the row's number."""

import numpy as np

from gpusort.batches import Batch
from gpusort.devices import Buffer
from gpusort.formats.base import Share
from gpusort.keys import Array
from gpusort.parallel import spans
from gpusort.pipeline.derived import WORD, DerivedKey, scrambled

_CACHED_ROWS = 2**15  # whose words stay in a core's cache while they are scrambled


class ShuffleKey(DerivedKey):
    def _words(self, batch: Batch[Buffer], share: Share) -> Buffer:
        device, seed = share.device, self._job.spec.shuffle
        assert seed is not None
        first_row = self._first_row(batch, device)
        # Near seeds must not give the same words to near rows.
        offset = scrambled(np.array([seed % 2**64], WORD))

        def read(start: int, chunk: Array) -> None:
            for span in spans(chunk.size, _CACHED_ROWS):
                rows = np.arange(span.start, span.stop, dtype=WORD) + (first_row + start)
                chunk[span] = scrambled(rows + offset)

        with self._job.timeline.span("read"), device.working(None):
            return device.upload(batch.rows, WORD, read)
