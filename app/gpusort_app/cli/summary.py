"""The line that `gpusort sort` ends with: the whole job's figures, and then the devices' own."""

from gpusort.report import FileReport, Metrics, WholeJob


def summary(report: FileReport) -> str:
    metrics = report["metrics"]
    names = ", ".join(device["name"] for device in metrics["devices"])
    if (workers := len(metrics.get("workers", ()))) > 1:
        names = f"{metrics['device_count']} devices of {workers} workers"
    if "whole_job" in metrics:
        whole = metrics["whole_job"]
        job = f"in {whole['seconds']:.3f} s on {names}: {_whole_job(whole)}"
    else:  # The service is of an earlier version.
        job = f"in {metrics['total_seconds']:.3f} s on {names}"
    text = f"Sorted {report['input']['rows']:,} rows {job}. While sorting: {_devices(metrics)}."
    if skipped := report["input"].get("skipped"):
        text += f" Subfolders that were left out: {skipped:,}."
    return text


def _whole_job(whole: WholeJob) -> str:
    figures = [
        f"{whole['rows_per_second']:,.0f} rows/s",
        _byte_rate(whole["bytes_per_second"]),
        f"bound by {whole['bound_by']}",
        f"devices {whole['device_busy_fraction']:.0%} busy",
    ]
    if whole["scaling_efficiency"] is not None:
        figures.append(f"{whole['scaling_efficiency']:.0%} scaling efficiency")
    return ", ".join(figures)


def _devices(metrics: Metrics) -> str:
    text = f"{_byte_rate(metrics['bandwidth_bytes_per_second'])} of bandwidth"
    if metrics["device_count"] > 1:
        efficiency, basis = metrics["scaling_efficiency"], metrics["scaling_basis"]
        text += f", {efficiency:.0%} scaling efficiency ({basis})"
    return text


def _byte_rate(rate: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if rate >= size:
            return f"{rate / size:,.1f} {unit}/s"
    return f"{rate:.0f} B/s"
