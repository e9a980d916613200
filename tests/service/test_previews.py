"""The route of the preview. tests/preview has what it makes of each format."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from dataset_calls import begin, send, upload
from processes import detail_of


def preview(service, dataset, **options):
    return service.get(f"/datasets/{dataset['id']}/preview", params=options)


def test_it_takes_the_reading_options_and_explains_a_refusal(service):
    dataset = upload(service, "stock.csv", "Stock\n\nitem;price\nnüt;1,5\n".encode("utf-16"))
    assert "encoding=utf-16" in detail_of(preview(service, dataset), 422)
    assert "Did you mean 'encoding'" in detail_of(preview(service, dataset, encodin="x"), 422)
    assert preview(service, dataset, encoding="utf-16").json() == {
        "format": "csv",
        "columns": [
            {"name": "item", "type": "text", "sortable": True, "problem": None},
            {"name": "price", "type": "number", "sortable": True, "problem": None},
        ],
        "rows": [["nüt", "1,5"]],
        "is_partial": False,
    }
    service.delete(f"/datasets/{dataset['id']}")


def test_the_first_and_the_last_part_are_enough(service):
    ids, file = np.arange(2_500_000), io.BytesIO()
    plain = {"compression": "none", "use_dictionary": False, "row_group_size": ids.size}
    pq.write_table(pa.table({"a": ids, "b": -ids}), file, **plain)
    dataset = begin(service, "t.parquet", len(data := file.getvalue()))
    send(service, dataset, data, [0])
    assert "parts/2" in detail_of(preview(service, dataset), 409)
    send(service, dataset, data, [2])
    found = preview(service, dataset).json()
    assert [column["name"] for column in found["columns"]] == ["a", "b"]
    assert (found["rows"][1], found["is_partial"]) == (["1", None], True)
    service.delete(f"/datasets/{dataset['id']}")


def test_a_small_file_that_unpacks_hugely_exhausts_nothing(service):
    file = io.BytesIO()
    cell = pa.array([bytes(50 << 20)], pa.large_binary())
    coded = pa.DictionaryArray.from_arrays(pa.array([0] * 20), cell)
    pq.write_table(pa.table({"a": coded}), file, compression="zstd", store_schema=False)
    dataset = upload(service, "t.parquet", file.getvalue())
    found = preview(service, dataset).json()
    assert (found["columns"][0]["type"], found["is_partial"]) == ("binary", True)
    libraries = Path(f"/proc/{service.process.pid}/maps").read_text()
    assert "pyarrow/_parquet." not in libraries  # so the API itself has decoded nothing
    service.delete(f"/datasets/{dataset['id']}")
