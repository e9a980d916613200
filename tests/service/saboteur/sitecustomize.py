"""On a worker's PYTHONPATH, this makes it meet with the fate that a job or its file is named for.

`kill@merge.npy` is done in the phase `merge` of the first attempt, and `kill@merge@3.npy` in the
first three. Besides the job's phases there are `taken` (from the queue), `claimed` (its
destination), `uploading` (a second part to S3), `synced` and `ended`.

A shared job is named for a stage, as in `kill@runs-task`. Only one of its workers meets that fate,
midway through a task. `wait` lasts until Redis has the key `go:` and the job's id.
"""

import os
import signal
import sys
import time

FOREVER = 600
SPIN = "for (long long end = clock64() + 30'000'000'000; clock64() < end;);"


def on_gpu(code):
    import cupy

    cupy.RawKernel(f'extern "C" __global__ void k() {{ {code} }}', "k")((1,), (1,), ())
    cupy.cuda.runtime.deviceSynchronize()


def crawl(notice):
    """A long sort, which tells its progress."""
    while True:
        notice()
        time.sleep(0.02)


def spoil(_):
    """Like a lost CUDA context, this lasts as long as the process."""
    from gpusort.devices.cpu.device import CpuDevice

    CpuDevice.sort = None


def exhaust(_):
    import cupy

    cupy.cuda.alloc(2**50)


def bug(_):
    raise KeyError("an internal name")


FATES = {
    "kill": lambda _: os.kill(os.getpid(), signal.SIGKILL),
    "freeze": lambda _: os.kill(os.getpid(), signal.SIGSTOP),
    "hang": lambda _: time.sleep(FOREVER),
    "trap": lambda _: on_gpu("__trap();"),
    "spin": lambda _: on_gpu(SPIN),
    **{fate.__name__: fate for fate in (crawl, spoil, exhaust, bug)},
}


def install():
    from redis import Redis

    from gpusort.storage.uploads import Upload
    from gpusort_worker import lifecycle
    from gpusort_worker.attempt import Attempt, TaskAttempt
    from gpusort_worker.job_files import JobFiles
    from gpusort_worker.tasks import JobRunner

    met = set()

    def is_first_worker(job):
        if job.schedule is None:
            return True
        return Redis.from_url(os.environ["GPUSORT_REDIS_URL"]).setnx(f"met:{job.id}", os.getpid())

    def meet(job, phase, notice=None):
        name = job.inputs[0].name if job.inputs else job.name
        fate, *when = name.removesuffix(".npy").split("@")
        is_due = when[:1] == [phase] and job.attempts <= int(when[1] if when[1:] else 1)
        if is_due and (job.id, job.attempts) not in met and is_first_worker(job):
            met.add((job.id, job.attempts))
            FATES[fate](notice)

    def meet_in_task(attempt, fraction, notice):
        job, redis = attempt.job, attempt.store.queue.connection
        fate, _, when = job.name.partition("@")
        is_midway = fraction > 0.1 or attempt.task.stage == "commit"
        if when != f"{attempt.task.stage}-task" or not is_midway or job.id in met:
            return
        met.add(job.id)
        if not attempt.patiently(lambda: redis.setnx(f"met:{job.id}", os.getpid())):
            return
        while fate == "wait" and not attempt.patiently(lambda: redis.exists(f"go:{job.id}")):
            time.sleep(0.02)
        if fate != "wait":
            FATES[fate](notice)

    run, sort, tidy, note = JobRunner.run, JobFiles.sort, JobRunner._tidy, Attempt.note_progress
    upload, insist, running = Upload.commit, Attempt.insist, []

    def sabotaged_run(self, job_id):
        job = self.store.get(job_id)
        if job and self.store.queue.connection.setnx(f"taken:{job_id}", 1):
            meet(job, "taken")
        run(self, job_id)

    def sabotaged_sort(self, attempt, group):
        running[:] = [attempt.job]
        outcome = sort(self, attempt, group)
        meet(attempt.job, "synced")
        return outcome

    def sabotaged_insist(self, outcome):
        insist(self, outcome)
        meet(self.job, "claimed")

    def sabotaged_upload(self, *arguments):
        if "/part-00001" in self.url:
            meet(*running, "uploading")
        upload(self, *arguments)

    def sabotaged_tidy(self, job, stored):
        meet(job, "ended")
        tidy(self, job, stored)

    def sabotaged_note(self, phase, fraction):
        running[:] = [self.job]
        note(self, phase, fraction)
        if isinstance(self, TaskAttempt):
            meet_in_task(self, fraction, lambda: note(self, phase, fraction))
        meet(self.job, phase, lambda: note(self, phase, fraction))

    JobRunner.run, JobFiles.sort, JobRunner._tidy = sabotaged_run, sabotaged_sort, sabotaged_tidy
    Attempt.note_progress, Upload.commit = sabotaged_note, sabotaged_upload
    Attempt.insist = sabotaged_insist
    if crew := os.environ.get("OTHER_CREW"):
        lifecycle.crew_of = lambda group: crew


if {"worker", "gpusort_worker"} & set(sys.orig_argv):
    install()
