"""Only what resolves under an --allow-path is touched."""

from pathlib import Path

import pytest
from processes import detail_of, eventually

CSV = b"k\n2\n1\n"


@pytest.fixture
def outside(allowed, on_disk):
    """A look-alike of the allowed folder, with links that lead to it."""
    (outside := allowed.with_name(f"{allowed.name}-private")).mkdir(exist_ok=True)
    (outside / "in.csv").write_bytes(CSV)
    links = {"out": outside, "file.csv": outside / "in.csv", "dangling": outside / "new"}
    for name, target in (links | {"loop": "loop"}).items():
        Path(on_disk / name).symlink_to(target)
    return outside


def test_every_other_place_is_refused_alike(lake, s3, allowed, on_disk, outside):
    for key in ("private.csv", "opened/in.csv"):
        s3.files.pipe_file(f"lake/{key}", CSV)
    inside, folders = on_disk.put("in.csv", CSV), lake.job_folders()
    for place in (
        outside / "in.csv",
        outside / "nothing",
        f"{allowed}/../{outside.name}/in.csv",
        *(on_disk / own for own in ("out/in.csv", "file.csv", "dangling", "out/../x", "a\0")),
        on_disk / "loop/../file.csv",
        Path(inside).relative_to(allowed),  # the service's current folder
        f"file://{inside}",
        lake.data_dir / "jobs",
        lake.data_dir / "redis/redis.sock",
        "s3://lake",
        "s3://lake/opened/in.csv",
        "s3://lake/open/../private.csv",
        "s3://lake/open/..?versionId=/private.csv",
        "s3://lakes/open/in.csv",
        "s3://key:secret@lake/open/in.csv",
        f"simplecache::{inside}",
    ):
        for options in (
            {"source": [inside, str(place)]},
            {"source": inside, "destination": str(place)},
        ):
            assert "--allow-path" in detail_of(lake.post("/sort", json=options), 403), place
    assert {own.name: own.read_bytes() for own in outside.iterdir()} == {"in.csv": CSV}
    assert lake.job_folders() <= folders


def test_links_count_by_where_they_lead(lake, allowed, on_disk, outside):
    Path(on_disk.put("in/a.csv", CSV)).with_name("b.csv").symlink_to(outside / "in.csv")
    assert "b.csv" in detail_of(lake.post("/sort", json={"source": on_disk / "in"}), 403)
    Path(on_disk / "alias.csv").symlink_to(on_disk.put("real/data", CSV))
    answer = lake.post("/sort?download=true", json={"source": on_disk / "real/../alias.csv"})
    assert answer.content == b"k\n1\n2\n"
    options = {"source": on_disk / "alias.csv", "destination": str(allowed), "part_rows": 1}
    assert "itself an --allow-path" in detail_of(lake.post("/sort", json=options), 403)


def test_nothing_is_allowed_by_default(service, on_disk):
    detail_of(service.post("/sort", json={"source": on_disk.put("in.csv", CSV)}), 403)
    for body in (CSV, CSV * 2**20):
        detail_of(service.post("/sort", params={"destination": on_disk / "x"}, content=body), 403)


def test_a_worker_checks_again_by_its_own_list(processes, on_disk, outside):
    url, plain = processes.own_redis(), on_disk.put("plain/in.csv", CSV)
    api = processes.api_only("--redis-url", url, GPUSORT_ALLOW_PATH=f"{on_disk.url},/none")
    swapped, taken = Path(on_disk.put("plain/swapped.csv", CSV)), on_disk / "plain/taken.csv"
    requests = [
        {"source": plain},
        {"source": on_disk.put("other.csv", CSV)},
        {"source": str(swapped)},
        {"source": plain, "destination": taken},
    ]
    job_ids = [api.post("/sort", json=own).json()["id"] for own in requests]
    swapped.unlink()
    swapped.symlink_to(outside / "in.csv")
    Path(taken).write_bytes(b"mine")

    processes.worker("--redis-url", url, "--allow-path", on_disk / "plain")
    jobs = [api.job(job_id, wait=50) for job_id in job_ids]
    assert [job["error"] and job["error"]["status"] for job in jobs] == [None, 403, 403, 409]
    assert Path(taken).read_bytes() == b"mine"
    eventually(lambda: len(api.files()) == 1)
