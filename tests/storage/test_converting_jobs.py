"""Converting through a service: downloads, destinations and the client."""

import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from processes import detail_of

from gpusort import Client

CSV, ROWS = b"k,v\n2,b\n1,a\n", {"k": [1, 2], "v": ["a", "b"]}
JSONL = b'{"k":1,"v":"a"}\n{"k":2,"v":"b"}\n'


def test_a_download_is_named_for_what_it_holds(lake):
    options = {"download": True, "output_format": "jsonl", "compression": "gzip"}
    answer = lake.post("/sort", params=options, files={"file": ("stock.csv", CSV)})
    assert gzip.decompress(answer.content) == JSONL
    assert answer.headers["Content-Disposition"] == 'attachment; filename="stock-sorted.jsonl.gz"'


def test_a_destinations_suffix_names_the_format(lake, folder):
    options = {"source": folder.put("in.csv", CSV), "destination": folder / "out.parquet"}
    lake.post("/sort", json=options, headers={"Prefer": "wait=50"})
    assert pq.read_table(io.BytesIO(folder.contents()["out.parquet"])).to_pydict() == ROWS


def test_so_does_that_of_the_clients_file(lake, on_disk, tmp_path):
    source = on_disk.put("in/a.csv", CSV)
    with Client(str(lake.base_url)) as client:
        client.sort(source, tmp_path / "a.parquet")
        client.sort(source=on_disk / "in", out=tmp_path / "b.jsonl.gz")
        client.sort(source=source, out=tmp_path / "c.jsonl.gz", compression="gzip")
        client.sort(dataset=client.upload(source)["id"], out=tmp_path / "d.arrows")
        client.sort(source, tmp_path / "e.parquet.gz")
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == ROWS
    assert {gzip.decompress(path.read_bytes()) for path in tmp_path.glob("*.jsonl.gz")} == {JSONL}
    assert gzip.decompress((tmp_path / "e.parquet.gz").read_bytes()).startswith(b"PAR1")
    assert pa.ipc.open_stream(tmp_path / "d.arrows").read_all().to_pydict() == ROWS


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"compression": "snappy"}, "has no compression snappy"),
        ({"row_group_rows": 5}, "is for parquet and arrow"),
        ({"overwrite": True, "columns": "1"}, "run again"),
        ({"overwrite": True, "output_format": "csv"}, "run again"),
        ({"overwrite": True, "dtype": "u1", "compression": "gzip"}, "run again"),
    ],
)
def test_what_cannot_be_right_is_never_queued(lake, on_disk, options, complaint):
    source = on_disk.put("in.csv", CSV)
    if "overwrite" in options:
        options = options | {"destination": source}
    assert complaint in detail_of(lake.post("/sort", json={"source": source, **options}), 422)
