"""Small sorts that reach every kernel, for compute-sanitizer to watch.

compute-sanitizer --tool memcheck --report-api-errors no python benchmarks/sanitize.py
compute-sanitizer --tool racecheck --kernel-name-exclude kns=cub python benchmarks/sanitize.py

The API errors are cuda.bindings looking for functions that the driver does not have.
"""

import json
import tempfile
from pathlib import Path

import cupy
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import gpusort
from gpusort import words
from gpusort.arrays import sort_array
from gpusort.devices import open_devices
from gpusort.devices.cuda.memory import Memory
from gpusort.keys import KeyType
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec
from gpusort.tuning import Tuning

# A pool would hide accesses just past a buffer.
Memory.allocate = lambda _, size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)
rng, size = np.random.default_rng(0), 60_001
uniform = rng.integers(2**64, size=size, dtype=np.uint64)
arrays = [
    uniform,
    uniform.astype("i4"),
    uniform.astype("u1"),
    rng.choice(uniform[:500], size),  # crowded tiles
    uniform & np.roll(uniform, 1) & np.roll(uniform, 2) & np.roll(uniform, 3),  # few bits set
    rng.choice(uniform[:2], size),  # equal words, too many for a tile
    uniform >> (uniform % 64),  # widening buckets
    np.round(rng.standard_normal(size), 2),  # both zeros
]
tuning = Tuning(
    least_rows_to_narrow=0,
    least_rows_to_glance=0,
    least_segment_rows_in_words=30_000,
    least_rows_to_partition=0,
    least_stripe_rows=9_000,
)
for peer_access in (True, False):
    with open_devices("cuda:0/3", peer_access=peer_access, tuning=tuning) as group:
        for array in arrays if peer_access else arrays[:1]:
            for indices in (False, True):
                sort_array(array, words.Request(indices=indices, device_count=3), group)
        if peer_access:
            source = words.RandomSource(KeyType(np.dtype("u4")), 5_001)
            for indices in (False, True):
                request = words.Request(indices=indices, classic=True)
                words.sort(group, 3, source, words.NullSink(), request)

for array in (arrays[2], arrays[3], arrays[-1]):  # whose runs are short, and so are merge-sorted
    keys = cupy.asarray(array[:60_000])
    for function in (gpusort.sort, gpusort.argsort):
        function(keys)
        function(keys, limit=50)
        function(keys, unique=True)
        for length in (20, 1_500):
            function(keys.reshape(-1, length), axis=1)
with open_devices("cuda:0", tuning=tuning) as group:
    for array in (uniform, uniform.astype("u2"), uniform.astype("u1")):
        for length in (20_000, 30_000):  # with the rows as values, and in the words
            sort_array(array[:60_000], words.Request(indices=True, segment_rows=length), group)

rows = [
    {
        "number": None if word % 7 == 0 else word % 2_000 / 4 - 99,
        "day": f"20{word % 90:02}-02-1{word % 9}",
        "few": "abc"[: word % 3 + row // 2_000],
        "text": 'é,"' * (word % 20) + str(word % 300),
    }
    for row, word in enumerate(uniform[:4_001].tolist())
]
with tempfile.TemporaryDirectory() as scratch, open_devices("cuda:0/3") as group:
    folder, table = Path(scratch), pa.Table.from_pylist(rows)

    def sort(name: str, count: int = 1, **options: object) -> None:
        spec = parse_spec({"device_count": count, **options})
        sort_files([folder / name], folder / "out", spec, group)

    lists = pa.array([[row["few"], None][: number % 3] for number, row in enumerate(rows)])
    table_with_lists = table.append_column("list", lists)
    layout = {"write_page_index": True, "write_page_checksum": True, "row_group_size": 2_000}
    layout["bloom_filter_options"] = {"text": {"ndv": 2_000}}
    pq.write_table(table_with_lists, folder / "in.parquet", **layout)
    pq.write_table(table_with_lists, folder / "zstd.parquet", compression="zstd")
    pa.csv.write_csv(table, folder / "in.csv")
    (folder / "in.json").write_text(json.dumps(rows))
    (folder / "in.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    uniform[:50_000].tofile(folder / "in.dat")
    for count in (1, 3):
        for name in ("in.parquet", "in.csv", "in.json", "in.jsonl"):
            sort(name, count, by="few,text:desc,number,day")
        sort("in.dat", count, format="records")
        sort("in.csv", count, format="lines", unique=True)
    sort("zstd.parquet", cluster="number,day")
    sort("in.csv", by="day", output_format="parquet", compression="none")
    for unique in (False, True):
        sort("in.csv", by="few,text:desc", limit=3, unique=unique)
    with group.within(Limits(device=2**21)):  # so that runs wait on the host
        sort("in.csv", by="text,day")
print("Every sort was verified.")
