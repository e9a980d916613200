"""A job's compressed inputs, unpacked on as many cores as its memory allows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from gpusort.formats.base import Job
from gpusort.formats.compression import Blocks, check_ratio, check_unpacked_size
from gpusort.formats.input import Input
from gpusort.formats.parallel_gzip import UnfinishedError, gunzipped
from gpusort.memory.spill import SpillFile
from gpusort.parallel import spans, usable_cores

LEAST_PARALLEL_BYTES = 2**23  # one core is done with fewer before a process has started
_LEAST_THREADS = 3  # since unpacking from the middle of a file is twice the work
_MOST_THREADS = 16  # which unpack faster than one can store their text
_THREAD_BYTES = 2**26  # of memory, for ordinary text


Conversion = Callable[[Iterable[bytes]], Iterable[bytes]]


def unpack(
    source: Input, compression: str | None, job: Job, into: SpillFile, convert: Conversion = iter
) -> None:
    """Append its plain bytes to a file of the store's. Whatever many cores could not finish, one
    reads again, so faults are worded in one place."""

    def append(blocks: Iterable[bytes]) -> None:
        job.store.unpack(convert(_watched(blocks, source, job)), into)

    if compression:
        check_ratio(source, compression)
    start, memory_bytes = into.size, job.store.host.capacity // 2
    threads = min(usable_cores(), _MOST_THREADS, memory_bytes // _THREAD_BYTES)
    if compression == "gzip" and source.size >= LEAST_PARALLEL_BYTES and threads >= _LEAST_THREADS:
        with (
            _as_file(source, job) as file,
            suppress(UnfinishedError),
            closing(gunzipped(file, threads, memory_bytes)) as blocks,
        ):
            append(blocks)
            return
        into.truncate(start)
    append(Blocks(source, compression))


@contextmanager
def _as_file(source: Input, job: Job) -> Iterator[Input]:
    """rapidgzip needs one, so what lies in S3 waits in the spill folder while it is unpacked."""
    if source.is_local:
        yield source
        return
    with closing(SpillFile(job.group.limits.spill_dir)) as copy:
        for span in spans(source.size, _THREAD_BYTES):
            job.meter.report("read", 0)
            copy.append(source.read(span.start, span.stop))
        yield Input(copy.path, source.name)


def _watched(blocks: Iterable[bytes], source: Input, job: Job) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        job.meter.report("read", 0)  # which is also how a job is stopped
        check_unpacked_size(source, size := size + len(block))
        yield block


def unpacked_if_small(source: Input, compression: str, most_bytes: int) -> list[bytes] | None:
    """For one of many files, each of which gets a core."""
    blocks, size = [], 0
    for block in Blocks(source, compression):
        if (size := size + len(block)) > most_bytes:
            return None
        blocks.append(block)
    return blocks
