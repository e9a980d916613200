"""Send mixed jobs under several API keys, while workers, the API and Redis are killed at random.

python scripts/soak [--jobs 2000] [--clients 32] [--kills 60] [--workers 3] [--devices cpu:2]

It needs redis-server and httpx, and starts all that it kills. It fails if a job is lost or wrong,
if a good one fails without having lost three workers, or if anything has grown or stayed behind.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from clients import Client
from parts import KEYS, MAX_STORED, Levels, Service
from work import make_case

from gpusort.jobs.quota import LEASE_SECONDS

KEY_WEIGHTS = (7, 1, 1, 1)  # so that one key always has a backlog
MOST_GROWTH = Levels(memory=1.15, descriptors=1.15, redis_keys=1, files=1)


class Load:
    """Some jobs, which the clients send and see through."""

    def __init__(self, service: Service, numbers: range, options: argparse.Namespace) -> None:
        self._clients, self._seed = (
            [Client(service.url, key, service.lake) for key in KEYS],
            options.seed,
        )
        self._threads = ThreadPoolExecutor(options.clients)
        self._jobs = [self._threads.submit(self._run, number) for number in numbers]

    def _run(self, number: int) -> str:
        rng = random.Random(f"{self._seed} {number}")
        (client,) = rng.choices(self._clients, KEY_WEIGHTS)
        return client.run(f"job-{number}", make_case(rng))

    def finished(self) -> int:
        return sum(job.done() for job in self._jobs)

    def outcomes(self) -> Counter[str]:
        with ExitStack() as stack:
            for client in self._clients:
                stack.enter_context(closing(client))
            stack.enter_context(self._threads)
            return Counter(job.result() for job in self._jobs)


def kill_now_and_then(service: Service, load: Load, options: argparse.Namespace) -> Counter[str]:
    """Spread over the jobs, so that the kills fall while some are under way."""
    rng, kills = random.Random(options.seed), Counter[str]()
    for due in sorted(rng.sample(range(options.jobs - options.clients), options.kills)):
        while load.finished() < due:
            service.revive()
            time.sleep(0.05)
        part = rng.choice(service.parts)
        part.kill()
        kills[part.kind] += 1
        time.sleep(rng.uniform(0, 1))
        service.start(part)
    while load.finished() < options.jobs:
        service.revive()
        time.sleep(0.05)
    return kills


def gets_its_room_back(service: Service, key: str) -> bool:
    """What a killed API was receiving counts for a while longer."""
    give_up = time.monotonic() + LEASE_SECONDS
    with Client(service.url, key, service.lake) as client:
        while not client.has_room_for(MAX_STORED):
            if time.monotonic() > give_up:
                print(f"The key {key} has stored nothing, and yet lacks some of its room.")
                return False
            time.sleep(1)
    return True


def soak(service: Service, options: argparse.Namespace) -> bool:
    began, load = time.monotonic(), Load(service, range(options.jobs), options)
    kills, outcomes = kill_now_and_then(service, load, options), load.outcomes()
    print(f"{options.jobs} jobs in {time.monotonic() - began:.0f} s, with kills: {dict(kills)}")
    for outcome, count in outcomes.most_common():
        print(f"{count:6} {outcome}")

    # The survivors have just started, so they work for a while before and between the two looks.
    levels = []
    for first in (options.jobs, options.jobs + options.calm_jobs):
        outcomes += Load(service, range(first, first + options.calm_jobs), options).outcomes()
        levels.append(service.settled_levels())
        print(f"after {options.calm_jobs} more jobs and no kills: {levels[-1]}")
    is_level = all(b <= a * most for a, b, most in zip(*levels, MOST_GROWTH, strict=True))
    is_empty = not levels[-1].files and all(gets_its_room_back(service, key) for key in KEYS)
    return is_level and is_empty and not any("FAULT" in own for own in outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "jobs": 2000,
        "calm-jobs": 300,  # before each look at the levels
        "clients": 32,
        "kills": 60,
        "workers": 3,
        "seed": 0,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--devices", default="cpu:2")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), arguments.workers, arguments.devices) as own_service,
    ):
        is_sound = soak(own_service, arguments)
    print("Passed." if is_sound else "FAILED.")
    sys.exit(not is_sound)
