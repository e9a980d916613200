"""The figures of all tasks as those of one job. Workers work side by side, as devices do: a time
is the busiest one's, and the bytes are those of all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gpusort.figures.timeline import Stretch, few_enough
from gpusort.report import (
    PHASES,
    DeviceShare,
    Metrics,
    Phase,
    Span,
    Stage,
    WholeJob,
    WorkerShare,
)
from gpusort.sharing.reports import Work

_CLOCK_TICK = 1e-6
_HOST_STAGES: dict[Stage, tuple[str, ...]] = {
    "read": ("fetch", "read"),
    "spill": ("spill",),
    "write": ("write", "store"),
}


def joined_metrics(works: Sequence[Work], rows: int, size: int) -> Metrics:
    """From the plan's work to the commit's. `rows` and `size` are the input's."""
    began = works[0].began
    seconds = max(_CLOCK_TICK, *(own.ended - began for own in works))
    by_worker: dict[str, list[Metrics]] = {own.worker: [] for own in works}
    for own in works:
        by_worker[own.worker] += [own.metrics] if own.metrics else []
    tasks = [own for metrics in by_worker.values() for own in metrics]
    devices = [share for name, own in by_worker.items() for share in _devices_of(name, own)]

    def total(figure: Callable[[Metrics], float]) -> float:
        return sum(map(figure, tasks))

    sort_seconds = max(sum(task["sort_seconds"] for task in own) for own in by_worker.values())
    bandwidth = total(lambda own: own["bandwidth_bytes_per_second"] * own["sort_seconds"])
    bandwidth /= sort_seconds
    copy_rate = sum(max(map(_copy_rate, own), default=0) for own in by_worker.values())
    serial_seconds = sum(_seconds_in(own.get("phases", ()), "encode", "runs") for own in devices)
    efficiency = serial_seconds / (len(devices) * sort_seconds)
    return Metrics(
        device_kind=tasks[0]["device_kind"],
        device_count=len(devices),
        devices=devices,
        total_seconds=seconds,
        sort_seconds=sort_seconds,
        rows_per_second=rows / sort_seconds,
        bandwidth_bytes_per_second=bandwidth,
        bandwidth_fraction=bandwidth / copy_rate if copy_rate else 0,
        scaling_efficiency=efficiency if devices[1:] else 1.0,
        scaling_basis="estimated" if devices[1:] else "single-device",
        baseline_device_count=1,
        exchanged_bytes=int(total(lambda own: own["exchanged_bytes"])),
        spilled_bytes=int(total(lambda own: own["spilled_bytes"])),
        phases=_side_by_side(
            [_in_turn(task["phases"] for task in own) for own in by_worker.values()]
        ),
        whole_job=_whole_job(tasks, len(devices), seconds, rows, size),
        timeline=_timeline(works, began, seconds),
        workers=[
            WorkerShare(
                name=name, rows=sum(own["rows"] for own in devices if own["worker"] == name)
            )
            for name in by_worker
        ],
    )


def _devices_of(worker: str, tasks: Sequence[Metrics]) -> list[DeviceShare]:
    by_name = defaultdict[str, list[DeviceShare]](list)
    for share in (share for task in tasks for share in task["devices"]):
        by_name[share["name"]].append(share)
    return [
        DeviceShare(
            name=name,
            uuid=shares[0]["uuid"],
            rows=sum(own["rows"] for own in shares),
            phases=_in_turn(own["phases"] for own in shares),
            worker=worker,
        )
        for name, shares in by_name.items()
    ]


def _whole_job(
    tasks: Sequence[Metrics], devices: int, seconds: float, rows: int, size: int
) -> WholeJob:
    busy = defaultdict[Stage, float](float)
    device_seconds = 0.0
    for task in tasks:
        computing = task["whole_job"]["device_busy_fraction"] * task["whole_job"]["seconds"]
        device_seconds += computing * task["device_count"]
        busy["devices"] += computing
        for stage, phases in _HOST_STAGES.items():
            busy[stage] += _seconds_in(task["phases"], *phases)
    return WholeJob(
        seconds=seconds,
        rows_per_second=rows / seconds,
        bytes_per_second=size / seconds,
        device_busy_fraction=min(1, device_seconds / (devices * seconds)),
        bound_by=max(busy, key=lambda stage: busy[stage]),
        scaling_efficiency=None,
        baseline_seconds=None,
    )


def _timeline(works: Sequence[Work], began: float, seconds: float) -> list[Span]:
    """A host whose clock is behind the first one's may seem to have begun before it."""
    lanes = defaultdict[tuple[str, str], list[Stretch]](list)
    for own in works:
        start, end = (
            min(seconds, max(0, round(time - began, 6))) for time in (own.began, own.ended)
        )
        lanes[own.worker, own.phase].append((start, end))
    spans = [
        Span(phase=phase, device=None, start=start, end=end, worker=worker)
        for (worker, phase), stretches in few_enough(lanes, seconds).items()
        for start, end in stretches
    ]
    return sorted(spans, key=lambda span: span["start"])


def _copy_rate(task: Metrics) -> float:
    fraction = task["bandwidth_fraction"]
    return task["bandwidth_bytes_per_second"] / fraction if fraction else 0


def _seconds_in(phases: Iterable[Phase], *names: str) -> float:
    return sum(own["seconds"] for own in phases if own["name"] in names)


def _in_turn(lists: Iterable[list[Phase]]) -> list[Phase]:
    return _joined(lists, sum)


def _side_by_side(lists: Iterable[list[Phase]]) -> list[Phase]:
    return _joined(lists, max)


def _joined(lists: Iterable[list[Phase]], seconds: Callable[[list[float]], float]) -> list[Phase]:
    by_name = defaultdict[str, list[Phase]](list)
    for phase in (phase for own in lists for phase in own):
        by_name[phase["name"]].append(phase)
    return [
        Phase(
            name=name,
            seconds=seconds([own["seconds"] for own in by_name[name]]),
            bytes=sum(own["bytes"] for own in by_name[name]),
        )
        for name in PHASES
        if name in by_name
    ]
