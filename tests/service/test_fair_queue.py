"""Keys take turns, and `priority` orders one key's jobs."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import detail_of, to_npy

from gpusort.jobs.connection import connect
from gpusort.jobs.job import JobInput
from gpusort.jobs.queue import TaskQueue
from gpusort.jobs.record import JobRecord
from gpusort.jobs.recovery import STILL_LOOKS, Recovery
from gpusort.jobs.store import JobStore
from gpusort.spec import SortSpec

PRIORITIES = ["high", "normal", "low"]


class Queue:
    """A store on a real Redis, with the steps that the API and a worker take. A job's id is its
    key's letter and a number."""

    def __init__(self, redis):
        self.redis, self.store = redis, JobStore(redis)

    def submit(self, *job_ids, priority="normal"):
        for job_id in job_ids:
            record = JobRecord(
                id=job_id,
                owner=job_id[0],
                spec=SortSpec(priority=priority),
                input=JobInput(format="npy", bytes=0),
                inputs=[],
                retention_seconds=60,
            )
            self.store.submit(record, most_queued=1000)

    def take(self):
        queue, own = self.store.queue, TaskQueue.of("w", self.redis)
        found = queue.dequeue_any([own, queue], None, self.redis, serializer=queue.serializer)
        return found and found[0].id

    def start(self, job_id):
        self.store.change(job_id, lambda job: job.started("w") if job.status == "queued" else None)
        return job_id

    def drain(self):
        return [self.start(job_id) for job_id in iter(self.take, None)]

    def recover(self):
        recovery = Recovery(self.store)
        for _ in range(STILL_LOOKS + 1):
            recovery.look()

    def foreseen(self):
        jobs = self.store.lines.with_positions(self.store.oldest("queued", 1000))
        jobs.sort(key=lambda job: job.queue_position)
        assert [job.queue_position for job in jobs] == list(range(len(jobs)))
        return [job.id for job in jobs]

    def leftovers(self):
        kinds = ("gpusort:line*", "rq:job:*", "rq:queue:*")
        return [key for kind in kinds for key in self.redis.keys(kind)]


@pytest.fixture
def queue(processes):
    with connect(processes.own_redis()) as redis:
        yield Queue(redis)


def test_keys_take_turns(queue):
    queue.submit("a1", "a2", "a3", "a4", "b1", "b2", "c1")
    assert queue.foreseen() == queue.drain() == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]
    assert queue.leftovers() == []


def test_priority_orders_a_keys_jobs_and_gains_no_turn(queue):
    queue.submit("a1", "a2", priority="low")
    queue.submit("b1", priority="low")
    queue.submit("c1", "c2", "b2", priority="high")
    queue.submit("b3")
    assert queue.foreseen() == queue.drain() == ["a1", "b2", "c1", "a2", "b3", "c2", "b1"]


def test_a_key_that_cancels_keeps_its_turn(queue):
    queue.submit("a1", "a2", "a3", "a4", "b1")
    for job_id in ("a1", "a3"):
        queue.store.change(job_id, JobRecord.canceled)
    assert queue.drain() == ["a2", "b1", "a4"]


def test_lost_jobs_go_before_all_others(queue):
    queue.submit("a1", "a2", "a3", priority="low")
    running = [queue.start(queue.take()) for _ in range(2)]
    queue.submit("b1", "a4", priority="high")
    queue.recover()
    order = queue.foreseen()
    assert (sorted(order[:2]), order[2:]) == (running, ["a4", "b1", "a3"])
    assert queue.drain() == order


def test_a_job_that_a_dead_worker_took_is_found_behind_any_backlog(queue):
    queue.submit(*(f"a{number:03}" for number in range(300)), "b1", "b2")
    queue.store.change(queue.start(queue.take()), JobRecord.canceled)
    assert queue.take() == "b1"
    queue.recover()
    assert queue.foreseen()[:4] == ["b1", "a001", "b2", "a002"]


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_each_job_starts_once_and_as_foreseen(queue, seed):
    rng, submitted, taken = random.Random(seed), [], []
    for number in range(80):
        step = rng.choices(["submit", "take", "start", "cancel", "die"], [8, 3, 3, 2, 1])[0]
        if step == "submit":
            submitted.append(f"{rng.choice('aabc')}{number}")
            queue.submit(submitted[-1], priority=rng.choice(PRIORITIES))
        elif step == "take" and (job_id := queue.take()):
            taken.append(job_id)
        elif step == "start" and taken:
            queue.start(taken.pop(rng.randrange(len(taken))))
        elif step == "cancel" and submitted:
            queue.store.change(rng.choice(submitted), JobRecord.canceled)
        elif step == "die" and taken:
            taken.pop()
    queue.recover()

    unfinished = [job_id for job_id in submitted if not queue.store.get(job_id).ended]
    order = queue.foreseen()
    assert sorted(order) == sorted(unfinished)
    assert queue.drain() == order
    assert queue.leftovers() == []


def test_no_job_is_left_behind_while_all_act_at_once(queue):
    def submit(job_id):
        rng = random.Random(job_id)
        queue.submit(job_id, priority=rng.choice(PRIORITIES))
        if rng.random() < 0.2:
            queue.store.change(job_id, JobRecord.canceled)
        elif rng.random() < 0.8 and (taken := queue.take()):
            queue.start(taken)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(submit, [f"{key}{number}" for number in range(100) for key in "ab"]))
    queue.drain()
    assert queue.store.count("queued") == 0


def test_a_worker_starts_jobs_in_the_order_that_they_show(processes):
    url = processes.own_redis()
    api = processes.api_only("--redis-url", url, "--api-keys", "a,b")

    def call(key, method, route, **request):
        return api.request(method, route, headers={"Authorization": f"Bearer {key}"}, **request)

    def submit(name, priority):
        options = {"name": name, "priority": priority}
        return call(name[0], "POST", "/sort", content=to_npy([2, 1]), params=options)

    def jobs():
        return [job for key in "ab" for job in call(key, "GET", "/jobs").json()["jobs"]]

    asked = {"a1": "low", "a2": "normal", "a3": "normal", "b1": "low", "a4": "high"}
    answers = [submit(*each).json() for each in asked.items()]
    assert [job["queue_position"] for job in answers] == [0, 0, 1, 1, 0]
    assert call("a", "GET", f"/jobs/{answers[0]['id']}").json()["queue_position"] == 4
    assert "'low', 'normal' or 'high'" in detail_of(submit("a5", "urgent"), 422)
    order = ["a4", "b1", "a2", "a3", "a1"]
    assert [job["name"] for job in sorted(jobs(), key=lambda job: job["queue_position"])] == order

    processes.worker("--redis-url", url)
    api.headers["Authorization"] = "Bearer a"
    assert api.job(answers[0]["id"], wait=50)["status"] == "succeeded"
    assert [job["name"] for job in sorted(jobs(), key=lambda job: job["started_at"])] == order
    assert {job["queue_position"] for job in jobs()} == {None}
