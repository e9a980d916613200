"""Which codec a sort of words gets, from the surveys of its keys."""

from collections.abc import Sequence

from gpusort.devices.base import MOST_RADIX_WIDTH, PendingSurvey
from gpusort.keys import Codec, Survey
from gpusort.keys.codec import widest_codec
from gpusort.tuning import Tuning
from gpusort.words.ends import Source
from gpusort.words.plan import Request


def choose_codec(
    source: Source, request: Request, surveys: Sequence[PendingSurvey], tuning: Tuning
) -> Codec:
    codec = _narrowest(source, request, surveys)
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


def _narrowest(source: Source, request: Request, surveys: Sequence[PendingSurvey]) -> Codec:
    key_type, descending, indices = source.key_type, request.descending, request.indices
    codec = widest = widest_codec(key_type, source.rows, descending=descending, indices=indices)
    seen = Survey()
    for survey in surveys:
        seen = seen.joined(survey())
        codec = Codec.fit(key_type, seen, source.rows, descending=descending, indices=indices)
        if (codec.width, codec.carry) == (widest.width, widest.carry):
            return widest  # as for hashes: the other surveys need not be waited for
    return codec
