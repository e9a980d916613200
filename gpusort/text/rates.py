"""Amounts for each unit of something, such as $9/mo, 5 €/kg and £900 pcm."""

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.text.cells import groups_of, matching
from gpusort.text.currencies import SURE_CURRENCY
from gpusort.text.number_patterns import SPACE, SYMBOL

_PER = f"{SPACE}*/{SPACE}*|{SPACE}(?:per|pro|par|por|an?){SPACE}"
_ADVERBS = r"each|ea\.?|hourly|daily|weekly|monthly|yearly|annually|pcm|pw|p\.?a\.?"
_UNIT = rf"(?:{_PER})(?P<unit>\d* ?[a-z\x80-\xFF].*)|{SPACE}(?P<adverb>{_ADVERBS})"
_RATE = rf"(?P<amount>.*?\d.*?)(?:{_UNIT})"
# Without a currency, 12/A is a house and 5 km/h a speed.
_WITH_CURRENCY = f".*(?:{SYMBOL}|{SURE_CURRENCY}).*"


def without_units(chunk: pa.Array) -> pa.Array:
    return _split(chunk)[0]


def units_of(chunk: pa.Array) -> pa.Array:
    """In lower case. It is empty where a cell is no rate."""
    return _split(chunk)[1]


def _split(chunk: pa.Array) -> tuple[pa.Array, pa.Array]:
    nothing = pa.repeat(pa.scalar(b"", chunk.type), len(chunk))
    if not matching(chunk, _RATE).any():
        return chunk, nothing
    parts = groups_of(chunk, _RATE)
    amounts = parts["amount"].view(chunk.type)
    is_rate = matching(amounts, _WITH_CURRENCY)
    units = pc.ascii_lower(pc.max_element_wise(parts["unit"], parts["adverb"])).view(chunk.type)
    return pc.if_else(is_rate, amounts, chunk), pc.if_else(is_rate, units, nothing)
