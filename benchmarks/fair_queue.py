"""How long one key's small job waits while another key has 500 jobs in the queue.

python benchmarks/fair_queue.py [--devices auto] [--rows 4000000]
"""

import argparse
import random
import statistics
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime

import numpy as np
from measuring import TMPFS
from serving import service

from gpusort import Client

BACKLOG = 500
SMALL_JOBS = 30


def fill_queue(busy: Client, source: str) -> None:
    """With one to spare, for a job may start before the small one arrives."""
    position = 0
    while position < BACKLOG:
        job = busy.submit(source=source, destination=f"{source}.out", overwrite=True)
        position = job["queue_position"]


def measure(busy: Client, other: Client, source: str) -> None:
    spans = []  # for each small job: from the answer to its submission until its start
    for _ in range(SMALL_JOBS):
        fill_queue(busy, source)
        time.sleep(random.uniform(0, 0.1))  # so that it arrives at any moment of a large job
        small = other.submit(np.arange(1000))
        accepted = datetime.now(UTC)
        spans.append((accepted, datetime.fromisoformat(other.wait(small)["started_at"])))

    large = [job for job in busy.list() if job["started_at"]]
    starts = [datetime.fromisoformat(job["started_at"]) for job in large]
    ahead = Counter(sum(begin < start < end for start in starts) for begin, end in spans)
    waits = [max((end - begin).total_seconds(), 0) for begin, end in spans]
    each = statistics.median(job["metrics"]["total_seconds"] for job in large if job["metrics"])
    print(f"A large job takes {each:.3f} s, so {BACKLOG} take {each * BACKLOG:.0f} s.")
    print(f"A small job waits {statistics.median(waits):.3f} s, and at most {max(waits):.3f} s.")
    for count, times in sorted(ahead.items()):
        print(f"{times} of {SMALL_JOBS} started after {count} of the queued large jobs.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="auto")
    parser.add_argument("--rows", type=int, default=4_000_000, help="Of each large job.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
        np.save(f"{folder}/keys.npy", np.random.default_rng(0).integers(2**63, size=options.rows))
        flags = "--devices", options.devices, "--api-keys", "busy,other", "--allow-path", folder
        with service(*flags) as url, Client(url, "busy") as busy, Client(url, "other") as other:
            measure(busy, other, f"{folder}/keys.npy")
