"""Three workers, each with local folders of its own, share jobs through Redis and one storage."""

import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import redis
from processes import SABOTAGE, Processes, detail_of, eventually, to_npy, unused_port
from samples import content, sort, write

TABLE = {"by": "day:desc,word:nocase"}  # whose keys are mostly equal
FORMATS = {
    **dict.fromkeys(["csv", "csv.gz", "jsonl", "json", "parquet", "arrow", "arrows"], TABLE),
    "tsv": TABLE | {"quote": "double"},
    "txt": {},
    "matrix.npy": {},
    "bin": {"format": "records", "key_size": 2},
}
# Nine in ten are one value.
SKEWED = np.where(np.arange(60_000) % 10, 7, np.random.default_rng(0).integers(0, 99, 60_000))


class Cluster:
    def __init__(self, processes, s3, folder):
        self.folder, self._processes, self._homes = folder, processes, []
        self._port = unused_port()
        self.redis = processes.enter_context(redis.Redis("127.0.0.1", self._port))
        self._variables = s3.variables | SABOTAGE
        self._variables["GPUSORT_REDIS_URL"] = f"redis://127.0.0.1:{self._port}"
        self.start_redis()
        for _ in range(3):
            self.add_worker()
        self.start_api()
        self.await_workers(3)

    def start_redis(self):
        durable = "--appendonly", "yes", "--appendfsync", "always"
        self.redis_process = self._processes.redis(self._port, *durable)

    def start_api(self):
        host, variables = self._new_host()
        self.api = host.api_only("--allow-path", self.folder / "files", **variables)

    def add_worker(self, **variables):
        host, own = self._new_host()
        host.worker("--devices", "cpu:1", "--allow-path", self.folder / "files", **own, **variables)

    def await_workers(self, count):
        eventually(lambda: len(self.api.workers()) == count)

    def submit(self, name, source, **options):
        places = {"source": source, "destination": self.folder / f"files/{name}"}
        return self.api.submit(b"", **{"worker_count": 3, "name": name} | places | options)

    def submit_skewed(self, name, **options):
        source = self.folder.put(f"files/{name}.npy", to_npy(SKEWED))
        return self.submit(name, source, part_rows=5_000, **options)

    def victim_of(self, job_id):
        """The process in which the job's fate has come."""
        return int(eventually(lambda: self.redis.get(f"met:{job_id}")))

    def succeeded(self, job_id):
        job = self.api.job(job_id, wait=55)
        assert job["status"] == "succeeded", (job["progress"], job["error"])
        return job

    def parts_of(self, name):
        return self.folder._replace(url=self.folder / f"files/{name}").contents()

    def check_skewed(self, job_id):
        job = self.succeeded(job_id)
        parts = enumerate(np.split(np.sort(SKEWED), 12))
        assert self.parts_of(job["name"]) == {f"part-{n:05}.npy": to_npy(own) for n, own in parts}
        return job

    def check_nothing_is_left(self):
        def leftovers():
            names = self.folder.files.find(self.folder.url)
            return [own for own in names if "/data/jobs/" in own or ".gpusort-" in own]

        def open_uploads():
            prefix = self.folder.url.removeprefix("s3://lake/")
            uploads = self.folder.files.list_multipart_uploads("lake")
            return [own for own in uploads if own["Key"].startswith(prefix)]

        is_in_s3 = self.folder.url.startswith("s3:")
        eventually(lambda: not leftovers() and not (is_in_s3 and open_uploads()))

    def _new_host(self):
        self._homes.append(home := self._processes.folder / f"host-{len(self._homes)}")
        home.mkdir()
        host = self._processes.enter_context(Processes(home))
        host.data_dir = self.folder / "data"
        local = dict.fromkeys(("HOME", "TMPDIR", "XDG_DATA_HOME", "GPUSORT_SPILL_DIR"), home)
        return host, local | self._variables


@pytest.fixture
def cluster(processes, s3, folder):
    folder.put("files/empty", b"")
    return Cluster(processes, s3, folder)


def test_every_format_gives_the_parts_of_one_worker(cluster, opened, tmp_path):
    job_ids = {}
    for suffix, options in FORMATS.items():
        write(path := tmp_path / f"in.{suffix}", 1_500)
        source = cluster.folder.put(f"files/{path.name}", path.read_bytes())
        job_ids[suffix] = cluster.submit(
            f"of-{suffix.replace('.', '-')}", source, part_rows=300, **options
        )
    sources = {"source": cluster.folder / "files/in.parquet"}
    partitioned = cluster.submit("by-day", **sources, by="word", partition_by="day", unique=True)

    for suffix, job_id in job_ids.items():
        job, alone = cluster.succeeded(job_id), tmp_path / f"alone-{len(suffix)}-{job_id}"
        expected = sort(
            opened("cpu:1"), [tmp_path / f"in.{suffix}"], alone, part_rows=300, **FORMATS[suffix]
        )
        parts = cluster.parts_of(job["name"])
        assert parts.keys() == {part.name for part in alone.iterdir()}
        for name, data in parts.items():
            (shared := tmp_path / "part").write_bytes(data)
            assert content(shared) == content(alone / name)
        assert (job["input"]["keys"], job["attempts"]) == (expected["input"]["keys"], 1)
        rows = sum(worker["rows"] for worker in job["metrics"]["workers"])
        assert job["result"]["rows"] == rows == expected["result_rows"]
        assert {span["worker"] for span in job["metrics"]["timeline"]} == {
            worker["name"] for worker in job["metrics"]["workers"]
        }
    cluster.succeeded(partitioned)
    parts = cluster.parts_of("by-day")
    assert len({Path(name).parent for name in parts}) == 31
    assert {Path(name).name for name in parts} == {"part-00000.parquet", "part-00001.parquet"}
    cluster.check_nothing_is_left()


def test_a_worker_the_api_and_redis_are_killed_in_each_stage(cluster):
    for stage in ("runs", "split", "merge", "commit"):
        job_id = cluster.submit_skewed(f"wait@{stage}-task")
        victim, before = cluster.victim_of(job_id), cluster.api.job(job_id)["progress"]["fraction"]
        os.kill(victim, signal.SIGKILL)
        for process in (cluster.api.process, cluster.redis_process):
            process.kill()
            process.wait()
        cluster.start_redis()
        cluster.add_worker()
        cluster.start_api()
        assert cluster.api.job(job_id)["progress"]["fraction"] >= before
        assert cluster.check_skewed(job_id)["attempts"] == 1
        cluster.await_workers(3)
    cluster.check_nothing_is_left()


def test_late_workers_change_nothing(cluster):
    for name in ("freeze@merge-task", "freeze@claimed"):
        job_id = cluster.submit_skewed(name)
        victim = cluster.victim_of(job_id)
        try:
            cluster.check_skewed(job_id)
        finally:
            os.kill(victim, signal.SIGCONT)
        cluster.await_workers(3)
        cluster.check_nothing_is_left()
        cluster.check_skewed(job_id)


@pytest.mark.parametrize("folder", ["on_disk"], indirect=True)
def test_turns_teams_and_ends(cluster):
    api = cluster.api
    cluster.add_worker(OTHER_CREW="of-another-version")
    assert "part_rows" in detail_of(api.post("/sort?worker_count=2", content=to_npy(SKEWED)), 422)

    # A small job gets in while a large one has tasks left, and canceling that leaves nothing.
    job_id = cluster.submit_skewed("crawl@merge-task")
    victim = cluster.victim_of(job_id)
    assert any(own["pid"] == victim and own["job"] == job_id for own in api.workers())
    small = api.run(to_npy(np.array([2, 1])))
    assert (small["status"], api.job(job_id)["status"]) == ("succeeded", "running")
    api.delete(f"/jobs/{small['id']}").raise_for_status()
    api.post(f"/jobs/{job_id}/cancel").raise_for_status()
    cluster.check_nothing_is_left()
    assert not cluster.parts_of("crawl@merge-task")

    # Whichever worker takes a job shares it only with its own crew.
    cluster.await_workers(4)
    (other,) = (
        own["name"] for own in api.workers() if "OTHER_CREW" in psutil.Process(own["pid"]).environ()
    )
    for number, count in enumerate([2, 9, 2, 9]):
        job = cluster.check_skewed(cluster.submit_skewed(f"by-{number}", worker_count=count))
        names = {worker["name"] for worker in job["metrics"]["workers"]}
        assert names == {other} if job["worker"] == other else other not in names
        assert len(names) <= count
    assert 'gpusort_parts_job_bytes_per_second_count{worker_count="2"}' in api.get("/metrics").text


@pytest.mark.parametrize("folder", ["on_disk"], indirect=True)
def test_what_tasks_cannot_do_falls_to_one_worker(cluster):
    rows = b"".join(b"$%d\n" % number for number in range(999, 0, -1))
    amounts = cluster.folder.put("files/amounts.csv", b"price\n" + rows)
    job = cluster.succeeded(cluster.submit("amounts", amounts, part_rows=500))
    assert "only the whole column 'price'" in job["history"][0]["cause"]
    assert cluster.parts_of("amounts")["part-00000.csv"].startswith(b"price\n$1\n$2\n")

    broken = cluster.folder.put("files/broken.csv", b"a,b\n" + b"1,2\n" * 999 + b"3\n")
    job = cluster.api.job(cluster.submit("broken", broken, part_rows=500), wait=55)
    assert "line 1001" in job["error"]["detail"]

    cluster.check_nothing_is_left()
