"""Jobs say what they are."""

import gzip
import os
import unicodedata

import dataset_calls
import pytest
from processes import detail_of, gpusort

from gpusort import Client, OptionError, sort_file
from gpusort.jobs import store
from gpusort.jobs.connection import connect

ROWS = b"k\n2\n1\n"


def submit(service, file_name, **options):
    body = {"files": {"file": (file_name, ROWS)}} if file_name else {"content": ROWS}
    options, headers = {"format": "csv", **options}, {"Prefer": "wait=50"}
    return service.post("/sort", params=options, headers=headers, **body).raise_for_status().json()


@pytest.mark.parametrize(
    ("file_name", "options", "name", "download"),
    [
        ("stock.csv", {}, "stock.csv", "stock-sorted.csv"),
        ("2026.01.dat", {"name": "January"}, "January", "2026.01-sorted.csv"),
        ("../out/stock.csv", {"output": "indices"}, "stock.csv", "stock-indices.npy"),
        ("-.hidden.csv", {}, "-.hidden.csv", "hidden-sorted.csv"),
        (None, {"name": 'a/b "c"\r\nX: y'}, 'a/b "c"\r\nX: y', "a_b _c___X_ y-sorted.csv"),
        (None, {"name": "n" * 255}, "n" * 255, "n" * 200 + "-sorted.csv"),
        (None, {}, None, "sorted-{id}.csv"),
    ],
)
def test_the_job_and_its_download_are_named(service, file_name, options, name, download):
    job = submit(service, file_name, **options)
    assert (job["status"], job["name"]) == ("succeeded", name)
    header = service.get(job["result"]["url"]).headers["Content-Disposition"]
    assert header == f'attachment; filename="{download.format(id=job["id"][:8])}"'


def test_a_download_keeps_letters_beyond_ascii(service):
    job = submit(service, "März 5%.csv")
    assert service.get(job["result"]["url"]).headers["Content-Disposition"] == (
        "attachment; filename=\"M_rz 5_-sorted.csv\"; filename*=UTF-8''M%C3%A4rz%205%25-sorted.csv"
    )


def test_a_dataset_gives_its_name(service):
    dataset = dataset_calls.upload(service, "stock.csv.gz", gzip.compress(ROWS))
    answer = dataset_calls.sort(service, dataset)
    assert answer.headers["Content-Disposition"] == 'attachment; filename="stock-sorted.csv"'
    assert service.job(answer.headers["Gpusort-Job"])["name"] == "stock.csv.gz"


def test_a_folder_gives_that_of_its_first_file_in_any_encoding(processes, tmp_path):
    (lake := tmp_path / "lake").mkdir()
    for name in (b"m\xe4rz.csv", b"november.csv"):
        (lake / os.fsdecode(name)).write_bytes(ROWS)
    api = processes.api_only("--allow-path", lake)
    assert api.job(api.submit(b"", source=str(lake)))["name"] == "m?rz.csv"


@pytest.mark.parametrize("name", ["", "n" * 256])
def test_a_name_has_a_limit(service, name):
    assert "'name'" in detail_of(service.post("/sort", content=ROWS, params={"name": name}), 422)


def test_a_search_by_name(stack, monkeypatch):
    def found(**query):
        page = stack.api.get("/jobs", params=query).json()
        rest = found(**query | {"cursor": page["next"]}) if page["next"] else []
        return [[job["name"] for job in page["jobs"]], *rest]

    from_a_mac = unicodedata.normalize("NFD", "MÄRZ")
    names = ["märz 1", "Straße", from_a_mac, "a*b", "im März"]
    ids = [stack.api.submit(ROWS, format="csv", name=name) for name in names]
    stack.api.submit(ROWS, format="csv")
    stack.api.post(f"/jobs/{ids[0]}/cancel")

    assert found(name="März") == [["im März", from_a_mac, "märz 1"]]
    assert found(name="märz", limit=2) == [["im März", from_a_mac], ["märz 1"]]
    assert found(name="märz", status="canceled") == [["märz 1"]]
    assert found(name="STRASSE") == [["Straße"]]
    assert found(name="*") == [["a*b"]]
    assert found(name="april") == [[]]
    assert found(name="") == [[None, *names[::-1]]]

    monkeypatch.setattr(store, "_NAMES_AT_ONCE", 2)
    with connect(stack.redis_url) as redis:
        page = store.JobStore(redis).page("anonymous", None, 9, name="märz")
    assert [job.id for job in page.records] == ids[::-2]


def test_the_client_and_the_command_pass_name_and_priority_on(service, tmp_path):
    (source := tmp_path / "in.csv").write_bytes(ROWS)
    url, out = str(service.base_url), tmp_path / "out.csv"
    flags = "--server", url, "--name", "Nightly run A", "--priority", "high"
    assert gpusort("sort", source, "-o", out, *flags).returncode == 0
    with Client(url) as client:
        client.sort(source, out, name="Nightly run B", priority="low")
        jobs = [(job["name"], job["spec"]["priority"]) for job in client.list(name="nightly RUN")]
    assert jobs == [("Nightly run B", "low"), ("Nightly run A", "high")]


def test_a_sort_without_a_service_refuses_them(tmp_path):
    (source := tmp_path / "in.csv").write_bytes(ROWS)
    with pytest.raises(OptionError, match="name is for a job on a service"):
        sort_file(source, tmp_path / "out.csv", name="mine")
    outcome = gpusort("sort", source, "-o", tmp_path / "out.csv", "--priority", "high")
    assert outcome.returncode == 2
    assert b"priority is for a job on a service" in outcome.stderr
