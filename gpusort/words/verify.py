"""Put the devices' audits together: the result is in order, and holds the input's keys."""

from collections.abc import Sequence
from itertools import pairwise

from gpusort.devices import Audit, WordRun
from gpusort.errors import VerificationError
from gpusort.keys import Survey
from gpusort.keys.fingerprint import MODULUS


def verify_sizes(runs: Sequence[WordRun], borders: Sequence[int]) -> None:
    """Comes before any step that writes runs into places of a fixed size."""
    for run, (start, stop) in zip(runs, pairwise(borders), strict=True):
        if run.size != stop - start:
            raise failure(f"a device has {run.size} rows instead of {stop - start}")


def verify_borders(audits: Sequence[Audit]) -> None:
    shares = [audit for audit in audits if audit.rows]
    if any(left.last > right.first for left, right in pairwise(shares)):
        raise failure("the devices' shares are out of order")


def verify(audits: Sequence[Audit], surveys: Sequence[Survey]) -> None:
    if faults := sum(audit.faults for audit in audits):
        raise failure(f"{faults} of its rows are out of order")
    found = sum(audit.fingerprint for audit in audits) % MODULUS
    if found != sum(survey.fingerprint for survey in surveys) % MODULUS:
        raise failure("its keys are not those of the input")


def failure(fault: str) -> VerificationError:
    return VerificationError(
        f"The result failed its verification and was thrown away: {fault}. Sort again. "
        "If that fails too, check that nothing changes the input meanwhile, "
        "test the devices' memory, and report a bug."
    )
