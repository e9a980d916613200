"""Which codec a sort of words gets, from the survey of its keys."""

from gpusort.devices.base import MOST_RADIX_WIDTH
from gpusort.keys import Codec, Survey
from gpusort.tuning import Tuning
from gpusort.words.ends import Source
from gpusort.words.plan import Request


def choose_codec(source: Source, request: Request, survey: Survey, tuning: Tuning) -> Codec:
    codec = Codec.fit(
        source.key_type, survey, source.rows, descending=request.descending, indices=request.indices
    )
    if request.indices and _gains_by_rows_in_words(codec, source.rows, request, tuning):
        return codec.with_rows_in_words(request.segment_rows or source.rows)
    return codec


def _gains_by_rows_in_words(codec: Codec, rows: int, request: Request, tuning: Tuning) -> bool:
    """A partition does, but a radix sort would need further passes for them."""
    if rows < tuning.least_rows_to_partition:
        return False
    if request.segment_rows:
        return request.segment_rows >= tuning.least_segment_rows_in_words
    return codec.width > MOST_RADIX_WIDTH
