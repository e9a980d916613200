"""Order rows whose keys are wider than one word, by sorting one word after another.

The first round sorts all rows by their keys' leading 64 bits. Rows that tie form a group, and go
round again under a word that holds their group's number and their next bits. Each round is a
stable sort on the batch's device, so the whole order is stable too.
"""

from collections import deque

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device, WordRun
from gpusort.devices.ties import LENGTH_BITS, Digits, Ties
from gpusort.keys.fields import BytesField, NumberField

_WORD_BITS = 64


def find_order(device: Device, batch: Batch[Buffer], *, sort_phase: str) -> Buffer:
    """The batch's row at each place. The sorts themselves are booked under `sort_phase`."""
    pending = deque(_telling_fields(device, batch) if batch.rows else [])
    if not pending:
        return device.rows.sequence(batch.rows, 0, 1)

    def sort(ties: Ties, run: WordRun, bits: int, *, finds_ties: bool) -> None:
        with device.ledger.phase(sort_phase):
            ties.rearrange(device.sort(run, _group_bits(ties) + bits), finds_ties=finds_ties)

    ties = device.rows.all_tied(batch)
    while pending and ties.size:
        if isinstance(field := pending[0], BytesField):
            pending.popleft()
            longer = ties
            while longer.size:
                count = (_WORD_BITS - _group_bits(longer) - LENGTH_BITS) // 8
                bits = 8 * count + LENGTH_BITS
                sort(longer, longer.words_of_bytes(field, count), bits, finds_ties=True)
                longer = longer.still_tied(field, count)
                longer.skip_shared_bytes(field)
        else:
            taken = _take_digits(pending, _WORD_BITS - _group_bits(ties))
            bits = sum(digits.bits for digits in taken)
            sort(ties, ties.words_of_digits(taken), bits, finds_ties=bool(pending))
        if pending:
            ties = ties.still_tied()
    return ties.order


def _telling_fields(device: Device, batch: Batch[Buffer]) -> list[Digits | BytesField]:
    """Each number in as few bits as its range needs. One that never changes is left out."""
    fields = [field for field, _ in batch.stored_fields()]
    numbers = [field for field in fields if isinstance(field, NumberField)]
    bounds = iter(device.rows.bounds(batch, numbers))
    telling: list[Digits | BytesField] = []
    for field in fields:
        if isinstance(field, BytesField):
            telling.append(field)
            continue
        low, high = next(bounds)
        if low < high:
            telling.append(Digits(field, low, ((high - low) // field.step).bit_length()))
    return telling


def _group_bits(ties: Ties) -> int:
    return (ties.groups - 1).bit_length()


def _take_digits(pending: deque[Digits | BytesField], room: int) -> list[Digits]:
    """As many leading bits of the next numbers as a word has room for."""
    taken = []
    while room and pending and isinstance(digits := pending[0], Digits):
        pending.popleft()
        bits = min(room, digits.bits)
        taken.append(digits._replace(bits=bits, shift=digits.bits - bits))
        room -= bits
        if bits < digits.bits:
            pending.appendleft(digits._replace(bits=digits.bits - bits))
    return taken
