"""The name under which a browser, or `curl -OJ`, saves a result."""

import re
from pathlib import PurePosixPath
from urllib.parse import quote

from gpusort.formats import compression
from gpusort.jobs.job import Job

_MOST_STEM_BYTES = 200  # of the 255 that file systems allow
_NOT_IN_FILE_NAMES = '/\\:*?"<>|'


def result_name(job: Job, suffix: str) -> str:
    """stock.csv.gz gives stock-sorted.csv. A job that has no name at all goes by its id."""
    stem = _stem(job.input.name) if job.input.name else job.name or ""
    stem = "".join(c if c.isprintable() and c not in _NOT_IN_FILE_NAMES else "_" for c in stem)
    # A leading dot would hide the file, and a leading dash make it a flag.
    stem = stem.lstrip(".- ").encode()[:_MOST_STEM_BYTES].decode(errors="ignore")
    return f"{stem}-{job.spec.output}{suffix}" if stem else f"sorted-{job.id[:8]}{suffix}"


def attachment(name: str) -> str:
    """The header Content-Disposition (RFC 6266), with a plain name for clients such as curl."""
    plain = re.sub(r"[^ -~]|[%;]", "_", name)
    if plain == name:
        return f'attachment; filename="{name}"'
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"


def _stem(name: str) -> str:
    path = PurePosixPath(name)
    if path.suffix.lower() in compression.SUFFIXES:
        path = PurePosixPath(path.stem)
    return path.stem
