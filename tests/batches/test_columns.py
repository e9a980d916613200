"""Arrow columns of every type survive the way through lanes, in any order."""

import decimal
import random

import numpy as np
import pyarrow as pa
import pytest

from gpusort.batches import Batch
from gpusort.batches.columns import Level, column_of
from gpusort.batches.dictionary import Dictionary
from gpusort.batches.sizes import lane_bytes

FLAT = {
    pa.null(): lambda rng: None,
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.int16(): lambda rng: rng.randrange(-99, 99),
    pa.decimal256(40, 1): lambda rng: decimal.Decimal(rng.randrange(-99, 99)),
    pa.binary(3): lambda rng: rng.randbytes(3),
    pa.binary(0): lambda rng: b"",
    pa.string(): lambda rng: "é" * rng.randrange(20),
    pa.string_view(): lambda rng: "v" * rng.randrange(20),
    pa.large_binary(): lambda rng: rng.randbytes(rng.randrange(4)),
    pa.dictionary(pa.int8(), pa.string()): lambda rng: rng.choice("xyz"),
}


def random_type(rng, depth):
    """A type, and a maker of its values."""
    if not depth or rng.random() < 0.2:
        kind, make = rng.choice(list(FLAT.items()))
    else:
        inner, item = random_type(rng, depth - 1)
        other, member = random_type(rng, depth - 1)

        def items(rng):
            return [item(rng) for _ in range(rng.randrange(4))]

        kind, make = rng.choice(
            [
                *(
                    (own(inner), items)
                    for own in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
                ),
                (pa.list_(inner, 2), lambda rng: [item(rng), item(rng)]),
                (pa.map_(pa.int8(), inner), lambda rng: list(enumerate(items(rng)))),
                (
                    pa.struct({"a": inner, "b": other}),
                    lambda rng: {"a": item(rng), "b": member(rng)},
                ),
            ]
        )
    return kind, lambda rng: None if rng.random() < 0.15 else make(rng)


def check_round_trip(device, array):
    column, size = column_of(array.type), len(array)
    parts = array[: size // 3], array[size // 3 :]
    batches = [Batch(len(part), list(column.to_lanes(part, Level(0)))) for part in parts]
    assert sum(batch.nbytes for batch in batches) <= 1.2 * sum(map(lane_bytes, parts)) + 500
    order = random.Random(0).choices(range(size), k=size)
    with device.working(None):
        joined = device.rows.join([device.rows.upload(batch) for batch in batches])
        taken = device.rows.take(joined, device.from_host(np.array(order)))
        lanes = iter(device.rows.download(device.rows.slice(taken, 1, size)).lanes)
    result, values = column.from_lanes(size - 1, lanes, False), array.to_pylist()
    result.validate(full=True)
    assert (result.type, result.to_pylist(), list(lanes)) == (
        array.type,
        [values[i] for i in order[1:]],
        [],
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_nested_types(lone, seed):
    rng = random.Random(seed)
    kind, make = random_type(rng, seed % 4)
    check_round_trip(lone.devices[0], pa.array([make(rng) for _ in range(45)], kind)[4:])


CODES, MEMBERS = (
    pa.array([3, 5, 5, 3, 5, 3], "int8"),
    [pa.array(range(6)), pa.array(list("abcdef"))],
)
DENSE = pa.UnionArray.from_dense(
    CODES, pa.array([0, 1, 3, 2, 5, 2], "int32"), MEMBERS, type_codes=[3, 5]
)


@pytest.mark.parametrize(
    "array",
    [
        DENSE,
        pa.UnionArray.from_sparse(CODES, MEMBERS, type_codes=[3, 5]),
        pa.ListArray.from_arrays([0, 1, 1, 3, 4, 6], DENSE),
        pa.RunEndEncodedArray.from_arrays([2, 3, 9], ["r", None, "s"]),
        pa.ListViewArray.from_arrays([4, 0, 0, 2, 1], [1, 5, 0, 2, 3], MEMBERS[1]),
        pa.array([bytes([n]) * 16 for n in range(6)], pa.uuid()),
    ],
    ids=lambda array: str(array.type),
)
def test_rare_types(lone, array):
    check_round_trip(lone.devices[0], array[1:])


def test_a_dictionary_ends_in_the_inputs_order_whichever_batch_comes_first():
    dictionary, batches = Dictionary(pa.string()), {20: "db", 0: "cab", 10: "be"}
    codes = {row: dictionary.codes_of(pa.array(list(own)), row) for row, own in batches.items()}
    values, places = dictionary.final
    assert values.to_pylist() == list("cabed")
    assert {
        row: "".join(values.take(places[own]).to_pylist()) for row, own in codes.items()
    } == batches
