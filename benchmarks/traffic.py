"""The bytes that a job counts for its bandwidth, beside the memory traffic that ncu measures.

python benchmarks/traffic.py

Needs Nsight Compute's ncu on PATH, and the right to read the GPU's counters.
"""

import csv
import subprocess
import sys

import distributions
from cupyx.profiler import profile

from gpusort import words
from gpusort.devices import open_devices
from gpusort.keys import KeyType
from gpusort.words.cupy_ends import CupySource

# Large enough that the caches hold little of it.
SIZE = 2**27
CASES = {
    "uint64": ("cuda:0", distributions.uniform, False),
    "float64, argsort": ("cuda:0", distributions.normal, True),
    "timestamps on 4 slices": ("cuda:0/4", distributions.timestamps, False),
}
NOT_SORTING = ("decode", "copy")  # verification, and the probe of the copy rate


def sort(case: str) -> None:
    """Runs under ncu."""
    devices, make, indices = CASES[case]
    with open_devices(devices) as group:
        keys = make(SIZE)
        source = CupySource(keys, KeyType.of(keys.dtype))
        request = words.Request(indices=indices, device_count=len(group.devices))
        group.copy_rate(len(group.devices))
        with profile():
            metrics = words.measured_sort(group, source, words.NullSink(), request)
    print("counted", metrics["bandwidth_bytes_per_second"] * metrics["sort_seconds"])


def compare(case: str) -> None:
    ncu = ["ncu", "--csv", "--print-units=base", "--profile-from-start=off", "--clock-control=none"]
    command = [*ncu, "--metrics=dram__bytes.sum", sys.executable, __file__, case]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    (counted,) = (float(line.split()[1]) for line in lines if line.startswith("counted"))
    measured = sum(
        float(kernel["Metric Value"].replace(",", ""))
        for kernel in csv.DictReader(line for line in lines if line.startswith('"'))
        if kernel["Kernel Name"] not in NOT_SORTING
    )
    print(f"{case:30} {counted / 1e9:10.2f} {measured / 1e9:10.2f} {counted / measured:6.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sort(sys.argv[1])
    else:
        print(f"{'2^27 keys':30} {'counted GB':>10} {'ncu GB':>10} {'ratio':>6}")
        for name in CASES:
            compare(name)
