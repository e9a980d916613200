"""Decodes seeded mutations of chunks and footers, for a sanitizer to watch. Prints the outcomes.

python damaged_pages.py simulated|cuda:0 ROUNDS [CODEC]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.devices import open_devices
from gpusort.devices.pages.base import UnusualPagesError
from gpusort.devices.pages.codecs import Means
from gpusort.devices.pages.decoding import PageDecoder
from gpusort.formats.input import Input
from gpusort.formats.parquet.contents import read_contents
from gpusort.formats.parquet.dataset import Dataset
from gpusort.formats.parquet.footer import Footer, FooterReader
from gpusort.formats.parquet.stored_chunks import StoredChunks
from gpusort.spec import parse_spec

ROWS, MEANS = 300, Means(2**26, 2**26, 1, 2**22)


def columns(rng):
    def some(values):
        return [values[place] for place in rng.integers(len(values), size=ROWS).repeat(3)[:ROWS]]

    words = ["", "a", "word", "a longer string", None]
    yield some([1, 2**40, -7, None])
    yield some(words)
    yield some([True, False, None])
    yield pa.array(some([b"abc", b"xyz", None]), pa.binary(3))
    yield some([[], None, words, words[:2], ["x"] * 100])
    yield some([{"in": [[0.5], [], None]}, {"in": None}, None])


def chunks(device, codec, folder):
    """Each alone in its buffer, so that the sanitizer sees a read past its end."""
    for column in columns(np.random.default_rng(0)):
        for version, has_dictionary in [("1.0", True), ("1.0", False), ("2.0", True)]:
            options = {"data_page_version": version, "use_dictionary": has_dictionary}
            path = Path(folder, "in.parquet")
            pq.write_table(pa.table({"v": column}), path, compression=codec, **options)
            dataset = Dataset(
                [Input(path, "in")], parse_spec({"shuffle": 0}), 1, device.pages, 2**30
            )
            stored = StoredChunks(dataset.paged, dataset.schema, dataset.files)
            buffer, table = stored.upload(slice(None), device)
            with device.working(None):
                data = device.to_host(buffer)
            yield PageDecoder(dataset.paged.types, dataset.paged.shared_levels, ()), data, table


def mutated(data, rng):
    data = data.copy()
    for _ in range(rng.integers(1, 4)):
        place = rng.integers(rng.choice([min(80, data.size), data.size]))
        data[place] = rng.choice([0, 1, 127, 128, 255, data[place] ^ 1 << rng.integers(8)])
    return data[: rng.integers(1, data.size)] if rng.random() < 0.1 else data


def outcome(device, decoder, data, table):
    table = table.copy()
    table["size"] = data.size
    with device.working(None):
        stored = device.from_host(data)
    try:
        decoder.decode(device.pages, stored, table, np.array([ROWS]), MEANS)
    except UnusualPagesError:
        return "refused"
    return "decoded"


def footer_outcomes(device, path, rounds, rng):
    """The footer of the file that was written last."""
    footer = FooterReader().of(Input(path, "in"))
    sound = np.frombuffer(footer.data[len(footer.start.data) :], np.uint8)
    for data in [sound, *(mutated(sound, rng) for _ in range(rounds))]:
        own = Footer(footer.source, footer.start.data + data.tobytes(), footer.start)
        read_contents([own], device.pages, 2**26)
        assert own.contents or data is not sound
        yield "decoded" if own.contents else "refused"


def main(name, rounds, codec="none"):
    if name == "simulated":
        from simulated_gpu import SANITIZED, SimulatedGpu, open_simulated

        SimulatedGpu.flags = SANITIZED
    rng, outcomes = np.random.default_rng(0), Counter()
    group = open_simulated(1) if name == "simulated" else open_devices(name)
    with group, tempfile.TemporaryDirectory() as folder:
        (device,) = group.devices
        for decoder, data, table in chunks(device, codec, folder):
            assert outcome(device, decoder, data, table) == "decoded"
            for _ in range(int(rounds)):
                outcomes[outcome(device, decoder, mutated(data, rng), table)] += 1
            outcomes.update(footer_outcomes(device, Path(folder, "in.parquet"), int(rounds), rng))
    print(outcomes["decoded"], outcomes["refused"])


if __name__ == "__main__":
    main(*sys.argv[1:])
