"""`make demo`: start the service, sort a dataset through it, check it, and show the figures."""

import contextlib
import io
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import httpx
import numpy as np
from rich.console import Console
from rich.table import Table

from gpusort.devices import open_devices
from gpusort.report import Metrics

console = Console(highlight=False, markup=False)


def main() -> None:
    devices, rows = choose_devices()
    keys = np.random.default_rng(0).integers(0, 2**64, rows, dtype=np.uint64)
    dataset = io.BytesIO()
    np.save(dataset, keys)

    console.print(f"Starting gpusort serve --devices {devices}", style="bold")
    with service(devices) as client:
        device_count = len(client.get("/workers").json()["workers"][0]["devices"])
        url = f"/sort?device_count={device_count}&baseline=true"
        console.print(f"POST {url} with {rows:,} random uint64 keys", style="bold")
        answer = client.post(
            url, files={"file": ("keys.npy", dataset)}, headers={"Prefer": "wait=600"}
        )
        job = answer.raise_for_status().json()
        if job["status"] != "succeeded":
            sys.exit(f"The job is {job['status']}: {job['error']}")
        result = np.load(io.BytesIO(client.get(job["result"]["url"]).content))

    if not np.array_equal(result, np.sort(keys)):
        sys.exit("The result differs from NumPy's sort.")
    console.print("The result equals NumPy's sort.\n", style="bold green")
    show(job["metrics"])


def choose_devices() -> tuple[str, int]:
    """Several devices, even where there is one GPU or none, and a size that suits them."""
    with open_devices("auto") as group:
        if group.kind == "cpu":
            return "cpu:4", 2**23
        return ("cuda" if len(group.describe()) > 1 else "cuda:0/4"), 2**26


@contextlib.contextmanager
def service(devices: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with (
        tempfile.TemporaryDirectory(prefix="gpusort-demo-") as data_dir,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as client,
    ):
        flags = ["--port", str(port), "--data-dir", data_dir, "--devices", devices]
        process = subprocess.Popen([sys.executable, "-m", "gpusort_app", "serve", *flags])
        try:
            while not is_ready(client):
                if process.poll() is not None:
                    sys.exit("The service could not start.")
                time.sleep(0.1)
            yield client
        finally:
            process.terminate()
            process.wait()


def is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def show(metrics: Metrics) -> None:
    whole, bandwidth = metrics["whole_job"], metrics["bandwidth_bytes_per_second"] / 1e9
    rows, size = whole["rows_per_second"] / 1e6, whole["bytes_per_second"] / 1e6
    scaling = whole["scaling_efficiency"]
    fraction, efficiency = metrics["bandwidth_fraction"], metrics["scaling_efficiency"]
    sections = {
        "The whole job": {
            "Time": f"{whole['seconds'] * 1e3:,.1f} ms, bound by {whole['bound_by']}",
            "Speed": f"{rows:,.1f} million rows/s, {size:,.0f} MB/s",
            "Devices busy": f"{whole['device_busy_fraction']:.0%}",
            "Scaling efficiency": "not measured" if scaling is None else f"{scaling:.0%}, measured",
        },
        "The devices, while sorting": {
            "Devices": ", ".join(device["name"] for device in metrics["devices"]),
            "Time": f"{metrics['sort_seconds'] * 1e3:,.1f} ms",
            "Speed": f"{metrics['rows_per_second'] / 1e6:,.1f} million rows/s",
            "Bandwidth": f"{bandwidth:,.1f} GB/s, {fraction:.0%} of the copy rate",
            "Scaling efficiency": f"{efficiency:.0%}, {metrics['scaling_basis']}",
        },
        "Phases": {
            phase["name"]: f"{phase['seconds'] * 1e3:,.1f} ms" for phase in metrics["phases"]
        },
    }
    table = Table(box=None, show_header=False)
    for title, figures in sections.items():
        table.add_row(title, style="bold")
        for name, value in figures.items():
            table.add_row(f"  {name}", value)
    console.print(table)


if __name__ == "__main__":
    main()
