"""Without `by`, `unique` drops only the rows whose cells are spelled alike.

So spellings are compared too. They come after all values, and only break their ties.
"""

from collections.abc import Sequence

import numpy as np

from gpusort.batches import Batch
from gpusort.devices import Buffer
from gpusort.formats.text.keys import TextKey, key_lanes
from gpusort.keys.fields import BytesField, NumberField
from gpusort.text.csv_surplus import DIGEST_BYTES

_WORD = np.dtype(np.uint64)


def with_spellings(
    batch: Batch[Buffer], keys: Sequence[TextKey], examined: Batch[Buffer]
) -> Batch[Buffer]:
    """The last lane that was `examined` is the surplus of long rows."""
    for number, key in enumerate(keys):
        if key.type != "text":
            cells, field = key_lanes(examined, number).cells, BytesField(0, key.key.descending)
            batch = batch.with_key(Batch(batch.rows, [cells], [field]))
    words = [NumberField(0, _WORD, offset=own) for own in range(0, DIGEST_BYTES, _WORD.itemsize)]
    return batch.with_key(Batch(batch.rows, examined.lanes[-1:], words))
