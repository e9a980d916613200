"""A code must mean the same value in the runs of all tasks that share a job."""

import hashlib
from collections.abc import Sequence

import pyarrow as pa

from gpusort.batches.columns import as_batch
from gpusort.batches.dictionary import Dictionary
from gpusort.batches.lane import offsets_from_zero
from gpusort.formats.portion import Portion

_Finding = tuple[bytes, bool]  # the values as an IPC stream, and whether they have one order


def note_dictionaries(dictionaries: Sequence[Dictionary], portion: Portion) -> None:
    for number, own in enumerate(dictionaries):
        table, stream = pa.table([own.final[0]], ["values"]), pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, table.schema) as writer:
            writer.write_table(table)
        finding = stream.getvalue().to_pybytes(), own.has_one_order
        portion.note(f"dictionary {number}", finding, _Finding)


def fill_dictionaries(dictionaries: Sequence[Dictionary], portion: Portion) -> None:
    """With the values of all portions, as if those came before the first row."""
    for number, own in enumerate(dictionaries):
        found = portion.of_all(f"dictionary {number}", _Finding)
        for first_row, (stream, has_one_order) in enumerate(found, -len(found)):
            own.codes_of(pa.ipc.open_stream(stream).read_all()[0].combine_chunks(), first_row)
            own.has_one_order &= has_one_order


def digest_of(dictionary: Dictionary) -> str:
    """Of what each code stands for."""
    digest = hashlib.sha256()
    for lane in as_batch([dictionary.values]).lanes:
        if lane is not None:
            digest.update(lane.data.tobytes())
        if lane is not None and lane.offsets is not None:
            digest.update(offsets_from_zero(lane).tobytes())
        digest.update(b"/")
    return digest.hexdigest()
