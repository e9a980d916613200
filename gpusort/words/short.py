"""The steps for a short array on one GPU, where the host would be the slower of the two.

Narrow words would save less time than it takes to wait for the survey. So the keys get the widest
codec, and the survey is read at the end.
"""

from functools import cache

from gpusort.devices import Device, DeviceGroup, Numbering
from gpusort.keys import Carry, Codec, KeyType
from gpusort.keys.codec import widest_codec
from gpusort.words.ends import Sink, Source, no_tick
from gpusort.words.plan import Request
from gpusort.words.steps import result_in
from gpusort.words.verify import verify

_MOST_ROWS = 2**32  # that 32 bits can number


def is_short(group: DeviceGroup, count: int, source: Source) -> bool:
    return count == 1 and group.kind != "cpu" and source.rows < group.tuning.least_rows_to_narrow


def sort_short(device: Device, source: Source, sink: Sink, request: Request) -> bool:
    """False, with nothing written, if the keys turn out to need their bits carried."""
    codec = _codec(source.key_type, request.descending, request.indices)
    segment_rows = request.segment_rows
    with device.active():
        bits = source.load(device, 0, source.rows, no_tick)
        pending_survey, run = device.survey_and_encode(bits, codec, 0, segment_rows)
        del bits
        run = device.sort(run, codec.width, Numbering.of(codec), segment_rows)
        result = result_in(run, codec) or device.allocate(run.size, codec.result)
        audit, survey = device.decode(run, codec, result, segment_rows)(), pending_survey()
        # Only now is it known how the keys spell zero and NaN, if they have either.
        if not request.indices and (survey.zero.ones or survey.missing.ones):
            if survey.has_unlike_ties:
                return False
            codec = codec._replace(zero_bits=survey.zero.ones, missing_bits=survey.missing.ones)
            audit = device.decode(run, codec, result, segment_rows)()
        verify([audit], [survey])
        sink.store(device, 0, result, no_tick)
    return True


@cache
def _codec(key_type: KeyType, descending: bool, indices: bool) -> Codec:
    """For any short array. It takes all zeros to be +0.0, and no key to be missing."""
    codec = widest_codec(key_type, _MOST_ROWS, descending=descending, indices=indices)
    if indices:
        return codec
    return codec._replace(carry=Carry.NOTHING, value=None, zero_bits=0, missing_bits=0)
