"""`source`, `destination`, `overwrite` and `part_rows`, on disk and in S3."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from processes import detail_of, gpusort, to_npy, unused_port

from gpusort import Client, InputError, OptionError, sort_file

CSV, SORTED = b"k,v\n3,a\n1,b\n2,c\n", b"k,v\n1,b\n2,c\n3,a\n"


def post(service, **options):
    return service.post("/sort", json=options, headers={"Prefer": "wait=50"})


def done(service, **options):
    job = post(service, **options).json()
    assert job["status"] == "succeeded", job.get("error") or job
    return job


def test_from_place_to_place(lake, folder):
    source, destination = folder.put("größe #1?.csv", CSV), folder / "new/[out]*.csv"
    job = done(lake, source=source, destination=destination, by="k")
    assert folder.contents() == {"größe #1?.csv": CSV, "new/[out]*.csv": SORTED}
    assert job["result"] == {"url": None, "bytes": len(CSV), "rows": 3, "verified": True}
    assert (job["input"]["bytes"], job["id"] in lake.job_folders()) == (len(CSV), False)
    phases = {phase["name"] for phase in job["metrics"]["phases"]}
    assert (phases >= {"fetch", "store"}) == source.startswith("s3:")
    assert destination in detail_of(lake.get(f"/jobs/{job['id']}/result"), 409)
    lake.delete(f"/jobs/{job['id']}")
    assert len(folder.contents()) == 2


def test_either_end_may_be_http(lake, folder):
    answer = lake.post("/sort", params={"source": [folder.put("a.csv", CSV)] * 2, "download": True})
    assert answer.content == b"k,v\n1,b\n1,b\n2,c\n2,c\n3,a\n3,a\n"
    assert lake.run(CSV, by="k", destination=folder / "b.csv")["status"] == "succeeded"
    assert folder.contents()["b.csv"] == SORTED


def test_a_folder_is_its_files_in_name_order(lake, folder):
    for name in ("b.csv", "a10.csv", "a2.csv", "_SUCCESS", ".b.csv.crc", "below/c.csv"):
        folder.put(f"in/{name}", f"k,v\n0,{name}\n".encode())
    folder.put("in/B.csv.gz", gzip.compress(b"k,v\n0,packed\n"))
    folder.put("inner.csv", CSV)
    answer = lake.post("/sort?download=true", json={"source": folder / "in/", "by": "k"})
    assert answer.text == "k,v\n0,packed\n0,a10.csv\n0,a2.csv\n0,b.csv\n"


def test_a_large_object_and_an_empty_one(lake, in_s3):
    keys = np.random.default_rng(0).integers(0, 2**63, 2_200_000)  # several chunks each way
    for name, data in (("large", keys), ("empty", keys[:0])):
        source = in_s3.put(name, data.tobytes())
        done(lake, source=source, destination=f"{source}.out", dtype="int64")
        assert in_s3.files.cat_file(f"{source}.out") == np.sort(data).tobytes()


def test_an_existing_destination_needs_overwrite(lake, folder):
    options = {"source": folder.put("in.csv", CSV), "destination": folder.put("out.csv", b"old")}
    assert "overwrite" in detail_of(post(lake, **options), 409)
    assert post(lake, **options, overwrite=True, by="nothing").json()["status"] == "failed"
    assert folder.contents() == {"in.csv": CSV, "out.csv": b"old"}
    done(lake, **options, overwrite=True)
    assert folder.contents() == {"in.csv": CSV, "out.csv": SORTED}


def test_a_repeat_is_not_refused_for_its_own_result(lake, on_disk):
    options = {"source": on_disk.put("in.csv", CSV), "destination": on_disk / "out.csv"}
    headers = {"Idempotency-Key": on_disk.url, "Prefer": "wait=50"}
    first, second = (lake.post("/sort", json=options, headers=headers).json() for _ in range(2))
    assert (first["status"], second["id"]) == ("succeeded", first["id"])


def test_a_repeat_gives_its_job_after_the_source_has_gone(lake, folder):
    options, headers = {"source": folder.put("in.csv", CSV)}, {"Idempotency-Key": folder.url}
    job = lake.post("/sort", json=options, headers=headers | {"Prefer": "wait=50"}).json()
    folder.files.rm_file(options["source"])
    assert lake.post("/sort", json=options, headers=headers).json()["id"] == job["id"]
    other = lake.post("/sort", json=options | {"by": "v"}, headers=headers)
    assert "options differ" in detail_of(other, 422)


def test_a_results_name_is_true_wherever_it_is_written(lake, folder, tmp_path):
    source = folder.put("in.csv", CSV)
    job = done(lake, source=source, destination=folder / "out.csv.gz")
    packed = folder.contents()["out.csv.gz"]
    assert (gzip.decompress(packed), job["result"]["bytes"]) == (SORTED, len(packed))
    refusal = post(lake, source=source, destination=folder / "out.parquet", output_format="csv")
    assert "says parquet" in detail_of(refusal, 422)
    with Client(str(lake.base_url)) as client:
        job = client.sort(source=source, out=tmp_path / "out.csv.gz")
        with pytest.raises(OptionError, match="says jsonl"):
            client.download(job, tmp_path / "out.jsonl")
    assert [gzip.decompress(path.read_bytes()) for path in tmp_path.iterdir()] == [SORTED]


def test_the_client_spares_what_arrives_at_its_output_meanwhile(lake, tmp_path):
    (source := tmp_path / "in.csv").write_bytes(CSV)

    def sort_while_a_row_arrives(out, **options):
        def arrive(step, fraction):
            if (step, fraction) == ("download", 1):
                with out.open("ab") as file:
                    file.write(b"0,late\n")

        with Client(str(lake.base_url)) as client:
            client.sort(source, out, progress=arrive, **options)

    with pytest.raises(OptionError, match="exists"):
        sort_while_a_row_arrives(tmp_path / "out.csv", overwrite=False)
    with pytest.raises(InputError, match="was changed"):
        sort_while_a_row_arrives(source)
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == [
        CSV + b"0,late\n",
        b"0,late\n",
    ]
    outcome = gpusort("sort", tmp_path, "-o", tmp_path / "all.csv", "--server", lake.base_url)
    assert b"among the sources" in outcome.stderr


def test_parts_replace_only_parts(lake, folder):
    table, file = pa.table({"k": np.arange(10)[::-1]}), io.BytesIO()
    pq.write_table(table, file)
    options = {"source": folder.put("in", file.getvalue()), "destination": folder / "out/"}

    def parts():
        found = {name: data for name, data in folder.contents().items() if name != "in"}
        return {name: pq.read_table(io.BytesIO(own))[0].to_pylist() for name, own in found.items()}

    done(lake, **options, part_rows=3)
    assert list(parts().values()) == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]
    assert "overwrite" in detail_of(post(lake, **options, part_rows=6), 409)
    done(lake, **options, part_rows=6, overwrite=True)
    assert parts() == {
        "out/part-00000.parquet": [*range(6)],
        "out/part-00001.parquet": [6, 7, 8, 9],
    }
    assert "part_rows" in detail_of(post(lake, **options, overwrite=True), 422)
    folder.put("out/notes.txt", b"mine")
    assert "'notes.txt'" in detail_of(post(lake, **options, part_rows=6, overwrite=True), 422)


def test_only_what_can_run_twice_is_sorted_in_place(lake, folder):
    one, other = folder.put("in/part-00000.csv", CSV), folder.put("other.csv", CSV)
    for options in (
        {"source": [one, other], "destination": one},
        {"source": one, "destination": one, "output": "indices"},
        {"source": folder / "in", "destination": folder / "in/new.csv"},
        {"source": folder / "in", "destination": folder / "in", "part_rows": 1},
    ):
        assert "among the sources" in detail_of(post(lake, **options, overwrite=True), 422)
    done(lake, source=one, destination=one, overwrite=True)
    assert folder.contents() == {"in/part-00000.csv": SORTED, "other.csv": CSV}


def test_refusals_name_their_cause(lake, folder):
    source = folder.put("in.csv", CSV)
    folder.put("bare/_SUCCESS", b"")
    folder.put("cut/_UNFINISHED", b"")
    folder.put("cut/part-00000.csv", CSV)
    both = {"file": ("in.csv", CSV), "spec": json.dumps({"source": source})}
    with_destination = {"source": source, "destination": folder / "out", "download": True}
    for answer, cause in (
        (post(lake, source=folder / "nothing"), "There is no source"),
        (post(lake, source=folder / "bare"), "has no files"),
        (post(lake, source=folder / "cut"), "_UNFINISHED"),
        (post(lake, source=[]), "'source'"),
        (post(lake, by="k"), "no source"),
        (post(lake, source=source, part_rows=1), "needs a folder"),
        (post(lake, source=source, destination=source + "x", sauce=1), "Did you mean 'source'"),
        (lake.post("/sort", params=with_destination), "only one"),
        (lake.post("/sort", params={"source": source}, content=CSV), "both"),
        (lake.post("/sort", files=both), "both"),
    ):
        assert cause in detail_of(answer, 422)


def test_other_json_is_data(lake):
    rows = [{"k": k} for k in range(9_000, 0, -1)]
    for own in (rows, rows[:3]):
        assert lake.post("/sort?download=true", json=own).json() == own[::-1]
    headers = {"Content-Type": "application/json"}
    answer = lake.post("/sort?download=true&format=jsonl", content='{"k":1}\n', headers=headers)
    assert answer.text == '{"k":1}\n'
    assert "not JSON" in detail_of(lake.post("/sort", content='{"source":', headers=headers), 422)


def test_the_client_and_the_command_through_a_service(lake, folder, tmp_path):
    source, server = folder.put("in.csv", CSV), str(lake.base_url)
    with Client(server) as client:
        assert client.sort(source=source, destination=folder / "a.csv")["result"]["rows"] == 3
        client.sort(source=source, out=tmp_path / "here.csv")
        client.sort(np.array([2, 1]), destination=folder / "b.npy")
    flags = "sort", "--server", server, "--source", source
    assert gpusort(*flags, "--destination", folder / "c", "--part-rows", 9).returncode == 0
    assert gpusort(*flags, "-o", "-").stdout == (tmp_path / "here.csv").read_bytes() == SORTED
    written = {"a.csv": SORTED, "b.npy": to_npy([1, 2]), "c/part-00000.csv": SORTED}
    assert folder.contents() == {"in.csv": CSV} | written


def test_the_command_without_a_service(s3, in_s3, tmp_path):
    in_s3.put("in/a.csv", CSV)
    words = (
        "sort",
        in_s3 / "in",
        "-o",
        in_s3 / "out.csv",
        "--devices",
        "cpu",
        "--spill-dir",
        tmp_path,
    )
    assert gpusort(*words, **s3.variables).returncode == 0
    assert (in_s3.contents()["out.csv"], list(tmp_path.iterdir())) == (SORTED, [])

    wrong_key = s3.variables | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    no_server = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{unused_port()}"}
    for variables, cause in ((wrong_key, b"Forbidden"), (s3.variables | no_server, b"connect")):
        outcome = gpusort(*words, **variables)
        assert (outcome.returncode, outcome.stderr.count(b"\n")) == (1, 1)
        assert (in_s3 / "in").encode() in outcome.stderr
        assert cause in outcome.stderr


def test_the_library_takes_folders_and_replaces_unless_told_not_to(on_disk):
    on_disk.put("in/a.csv", CSV)
    out = on_disk.put("out.csv", b"old")
    with pytest.raises(OptionError, match="exists"):
        sort_file(on_disk / "in", out, devices="cpu", overwrite=False)
    sort_file(on_disk / "in", out, devices="cpu")
    assert on_disk.contents()["out.csv"] == SORTED
    Path(on_disk / "in/b.csv").symlink_to("../more.csv")
    with pytest.raises(FileNotFoundError, match=r"b\.csv"):
        sort_file(on_disk / "in", out, devices="cpu")
    on_disk.put("more.csv", b"k,v\n4,d\n")
    sort_file(on_disk / "in", out, devices="cpu")
    assert Path(out).read_bytes() == SORTED + b"4,d\n"
    on_disk.put("bare/.hidden", CSV)
    with pytest.raises(InputError, match="has no files"):
        sort_file(on_disk / "bare", out, devices="cpu")
