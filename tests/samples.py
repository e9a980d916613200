"""The same random rows in every format, and a way to sort them within limits."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats import format_of
from gpusort.formats.base import Job
from gpusort.formats.input import Input
from gpusort.formats.readers import open_reader
from gpusort.limits import Limits
from gpusort.memory.store import Store
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

WORDS = ["", "a", "A", "ab", "f2", "F10", "größe", 'say "hi"', "x,y", "two\nlines", "z" * 40]
LEAST_BUDGET = 30_000  # in which a few rows can still be sorted


def table(rows, seed=0):
    rng = np.random.default_rng(seed)

    def some_null(values):
        return pa.array(values, mask=rng.random(rows) < 0.05)

    return pa.table(
        {
            "day": some_null(np.datetime64("2024-01-01") + rng.integers(0, 30, rows)),
            "word": some_null(rng.choice(WORDS, rows)),
            "price": some_null(rng.integers(-500, 500, rows) / 4),
            "row": np.arange(rows),
        }
    )


def rich_table(rows):
    """Its dictionaries change from batch to batch, and only its last rows have NaN."""
    plain = table(rows)
    prices = plain["price"].to_numpy().copy()
    prices[-3:] = np.nan
    parts = []
    for start in range(0, rows, 500):
        own = plain.slice(start, 500)
        names = pa.array(
            [f"n{(start + i) // 40 % 70}" for i in range(len(own))]
        ).dictionary_encode()
        lists = pa.ListArray.from_arrays(np.arange(len(own) + 1), names)
        own = own.set_column(2, "price", pa.array(prices[start : start + 500]))
        parts.append(own.append_column("name", names).append_column("names", lists))
    return pa.concat_tables(parts)


def write(path, rows, *, plain=False):
    """As the path's suffixes say. A `plain` table has only the columns that text has."""
    if path.suffix == ".gz":
        write(unpacked := path.with_suffix(""), rows)
        path.write_bytes(gzip.compress(unpacked.read_bytes(), 1))
        return
    rng, records = np.random.default_rng(0), table(rows).to_pylist()
    objects = [json.dumps(own, default=str) for own in records]
    make_table = table if plain else rich_table
    match path.name.partition(".")[2]:
        case "csv":
            pa.csv.write_csv(table(rows), path)
        case "tsv":
            pa.csv.write_csv(table(rows), path, pa.csv.WriteOptions(delimiter="\t"))
        case "txt":
            path.write_text("\n".join(f"{own['word']} {own['day']}" for own in records))
        case "jsonl":
            path.write_text("\n".join(objects))
        case "json":
            path.write_text("[\n  " + " ,\n  ".join(objects) + "\n]\n")
        case "parquet":
            pq.write_table(make_table(rows), path, row_group_size=rows // 3)
        case "arrow" | "arrows" as suffix:
            own, new = make_table(rows), pa.ipc.new_stream
            if suffix == "arrow":
                own, new = own.combine_chunks(), pa.ipc.new_file
            with new(path, own.schema) as writer:
                writer.write_table(own)
        case "flat.npy":
            np.save(path, rng.choice([np.nan, -np.nan, 0.0, -0.0, *rng.random(99)], 10 * rows))
        case "matrix.npy":
            np.save(path, np.asfortranarray(rng.integers(-1, 2, (rows, 8))))
        case "fields.npy":
            fields = [(own["day"], own["word"] or "", own["row"]) for own in records]
            np.save(path, np.array(fields, [("day", "M8[D]"), ("word", "U9"), ("row", ">u4")]))
        case "bin":
            path.write_bytes(rng.integers(0, 2, rows * 100, np.uint8).tobytes())


def samples_in(folder, rows):
    """A function from a suffix to its file, which is written when it is first asked for."""

    def sample(suffix):
        if not (path := folder / f"in.{suffix}").exists():
            write(path, rows)
        return path

    return sample


def content(path):
    """Its bytes or, for Parquet and Arrow, its table."""
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        own = pq.read_table(path)
    elif data.startswith((b"ARROW1", b"\xff" * 4)):
        own = (pa.ipc.open_file if data[0] < 255 else pa.ipc.open_stream)(data).read_all()
        own.validate(full=True)
    else:
        return data
    return own.schema, repr(own.to_pylist())  # so that NaN equals NaN


def limits_for(tier, group, sources, **options):
    """Budgets under which the runs wait on their devices, in RAM or on disk.

    They are not far below the size that the job is planned for. Any tighter, and there would be
    hundreds of runs, which take long and show nothing more.
    """
    if tier == "device":
        return {}
    spec, timeline = parse_spec(options), Timeline()
    inputs = [Input(path.with_name(path.name.removesuffix(".gz")), "in") for path in sources]
    with Store(group, timeline) as store:
        job = Job(spec, group, store, timeline, Meter.of(None))
        size = open_reader(
            format_of(spec, Input(inputs[0].path, inputs[0].path.name)), inputs, job
        ).size
    device = max(size // len(group.devices), LEAST_BUDGET)
    # A text's runs can be a fifth of the planned size, and must outgrow a GPU and RAM together.
    host = max(size * 3 // 5, LEAST_BUDGET)
    return {"device": device, "host": host if tier == "disk" else None}


def sort(group, sources, out, host=None, device=None, progress=None, **options):
    spec = parse_spec({"device_count": len(group.devices), **options})
    with group.within(Limits(host, device, out.parent)):
        return sort_files(sources, out, spec, group, progress=progress)
