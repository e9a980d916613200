"""Processes that share a Redis, but not a data dir."""

import pytest
from processes import eventually, gpusort, to_npy

from gpusort.jobs.connection import connect
from gpusort.jobs.data_dir import FolderDataDir
from gpusort.jobs.pairing import OtherDataDirError, Pairing
from gpusort.jobs.workers import WorkerRegistry

KEYS = to_npy([3, 1, 2])


def test_a_stranger_does_not_start_while_a_job_waits(stack, tmp_path):
    job_id = stack.api.submit(KEYS)
    outcome = gpusort("worker", "--redis-url", stack.redis_url, "--data-dir", tmp_path / "other")
    assert outcome.returncode == 1
    assert f"the one at {stack.api.data_dir}" in outcome.stderr.decode()

    with connect(stack.redis_url) as redis:
        another_api = Pairing(redis, FolderDataDir(tmp_path / "other"))
        with pytest.raises(OtherDataDirError, match="unfinished jobs"):
            another_api.establish()
        assert stack.api.job(job_id)["attempts"] == 0

        stack.api.post(f"/jobs/{job_id}/cancel")
        another_api.establish()
        with pytest.raises(OtherDataDirError):
            Pairing(redis, FolderDataDir(stack.api.data_dir)).check()


def test_a_worker_that_started_first_leaves_the_job_and_stops(processes, tmp_path, capfd):
    url = processes.own_redis()
    worker = processes.worker("--redis-url", url, "--data-dir", tmp_path / "other")
    with connect(url) as redis:
        eventually(WorkerRegistry(redis).alive)
        api = processes.api_only("--redis-url", url)
        job_id = api.submit(KEYS)
        assert worker.wait(30) == 1
        assert "another data dir" in capfd.readouterr().err
        assert (api.job(job_id)["status"], api.job(job_id)["attempts"]) == ("queued", 0)
        assert (api.workers(), redis.lrange("rq:queue:gpusort", 0, -1)) == ([], [job_id.encode()])


def test_an_api_restores_what_either_side_loses(processes):
    data_dir = FolderDataDir(processes.data_dir)
    with connect(processes.own_redis()) as redis:
        api = Pairing(redis, data_dir)
        api.establish()
        stored, (file,) = redis.get("gpusort:data-dir"), (processes.data_dir / "ids").iterdir()
        redis.flushall()
        file.unlink()
        api.maintain()
        assert (redis.get("gpusort:data-dir"), file.exists()) == (stored, True)
