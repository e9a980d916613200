"""Grouping, converting, clustering and checking from the page."""

import gzip
import io
import json

import pyarrow.parquet as pq
from playwright.sync_api import expect

EVENTS = b"id,ts,note\n1,10,old\n2,30,only\n1,20,new\n"


def test_each_ids_latest_row_as_compressed_json_lines(visit, service, tmp_path):
    visitor = visit(service)
    visitor.drop("events.csv", EVENTS)
    visitor.button("ts").click()
    visitor.field("Direction of ts").select_option("desc")
    visitor.toggle_options()
    for label, text in {"Group by": "id", "Rows to keep": "1", "Columns to keep": "note"}.items():
        visitor.field(label).fill(text)
    visitor.field("Convert to").select_option("jsonl")
    visitor.field("Compression").select_option("gzip")
    expect(visitor.field("Rows in a row group")).to_be_hidden()

    (tmp_path / "events.csv").write_bytes(EVENTS)
    by_curl = visitor.result_of_curl(tmp_path)
    assert (tmp_path / "events-sorted.jsonl.gz").exists()
    assert visitor.sort() == by_curl
    rows = list(map(json.loads, gzip.decompress(by_curl).splitlines()))
    assert rows == [{"note": "new"}, {"note": "only"}]
    visitor.sees("per id · by ts ↓")


def test_the_picked_columns_are_clustered_on_and_the_job_says_what_that_bought(visit, service):
    visitor = visit(service)
    grid = "x,y\n" + "".join(f"{row % 8},{row // 8}\n" for row in range(64))
    visitor.drop("grid.csv", grid.encode())
    visitor.button("x").click()
    visitor.toggle_options()
    visitor.page.get_by_label("Cluster on the picked columns").check()
    visitor.field("Convert to").select_option("parquet")
    visitor.field("Rows in a row group").fill("4")
    visitor.button("Sort").click()
    visitor.sees("Pick two to eight columns")
    visitor.button("y").click()
    assert pq.read_metadata(io.BytesIO(visitor.sort())).num_row_groups == 16
    for column in "xy":
        expect(visitor.page.get_by_role("region", name=column, exact=True)).to_contain_text("25%")
