"""From the devices' ledgers and the host's timeline to the figures that a job reports."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import zip_longest
from typing import NamedTuple

from gpusort.devices import Device, DeviceGroup
from gpusort.devices.ledger import Cost
from gpusort.figures.timeline import Timeline, covered
from gpusort.report import (
    DEVICE_PHASES,
    PHASES,
    SORT_PHASES,
    DeviceShare,
    Metrics,
    Phase,
    ScalingBasis,
    Stage,
    WholeJob,
)

_CLOCK_TICK = 1e-9  # a GPU's clock may see no time pass


class Costs:
    """What the last sort on `devices` cost them."""

    def __init__(self, devices: Sequence[Device], rows: Sequence[int], fewest: int) -> None:
        """`rows` are those of the result that each produced. The `fewest` would hold the data."""
        self.count, self.rows, self.fewest = len(devices), rows, fewest
        self.by_device = ledgers = [device.ledger.costs() for device in devices]
        self.intervals = {device.name: device.ledger.intervals() for device in devices}
        self.exchanged_bytes = sum(device.ledger.received_bytes for device in devices)
        booked = {name: [costs[name] for costs in ledgers if name in costs] for name in PHASES}
        self.phases = {
            name: Cost(max(cost.seconds for cost in costs), sum(cost.bytes for cost in costs))
            for name, costs in booked.items()
            if costs
        }
        sorting = [cost for name, cost in self.phases.items() if name in SORT_PHASES]
        self.sort_seconds = sum(cost.seconds for cost in sorting) or _CLOCK_TICK
        self.sort_bytes = sum(cost.bytes for cost in sorting)
        # The work that one device would have to do as well.
        self.serial_seconds = sum(cost.seconds for cost in booked["encode"] + booked["runs"])

    @staticmethod
    def joined(sorts: Sequence["Costs"]) -> "Costs":
        """Of sorts that ran one after another, each on the group's first devices."""
        total = copy(max(sorts, key=lambda own: own.count))
        total.fewest = max(own.fewest for own in sorts)
        total.rows = [sum(rows) for rows in zip_longest(*(own.rows for own in sorts), fillvalue=0)]
        total.by_device = [
            _summed(own.by_device[index] for own in sorts if index < own.count)
            for index in range(total.count)
        ]
        total.intervals = {
            name: [interval for own in sorts for interval in own.intervals.get(name, ())]
            for name in total.intervals
        }
        total.phases = _summed(own.phases for own in sorts)
        total.exchanged_bytes = sum(own.exchanged_bytes for own in sorts)
        total.sort_seconds = sum(own.sort_seconds for own in sorts)
        total.sort_bytes = sum(own.sort_bytes for own in sorts)
        total.serial_seconds = sum(own.serial_seconds for own in sorts)
        return total


class Baseline(NamedTuple):
    """The same job again, on the fewest devices."""

    costs: Costs
    seconds: float


def summarise(
    group: DeviceGroup, costs: Costs, rows: int, seconds: float, baseline: Baseline | None = None
) -> Metrics:
    """The devices' own figures."""
    basis: ScalingBasis
    device_seconds = costs.count * costs.sort_seconds
    if costs.count == 1:
        efficiency, basis = 1.0, "single-device"
    elif baseline is not None:
        efficiency, basis = costs.fewest * baseline.costs.sort_seconds / device_seconds, "measured"
    else:
        efficiency, basis = costs.serial_seconds / device_seconds, "estimated"
    bandwidth = costs.sort_bytes / costs.sort_seconds
    return Metrics(
        device_kind=group.kind,
        device_count=costs.count,
        devices=[
            DeviceShare(name=device.name, uuid=device.info["uuid"], rows=share, phases=_listed(own))
            for device, share, own in zip(group.devices, costs.rows, costs.by_device, strict=False)
        ],
        total_seconds=seconds,
        sort_seconds=costs.sort_seconds,
        rows_per_second=rows / costs.sort_seconds,
        bandwidth_bytes_per_second=bandwidth,
        bandwidth_fraction=bandwidth / group.copy_rate(costs.count),
        scaling_efficiency=efficiency,
        scaling_basis=basis,
        baseline_device_count=costs.fewest,
        exchanged_bytes=costs.exchanged_bytes,
        spilled_bytes=0,
        phases=_listed(costs.phases),
    )


def summarise_job(
    group: DeviceGroup,
    costs: Costs,
    timeline: Timeline,
    rows: int,
    size: int,
    baseline: Baseline | None,
) -> Metrics:
    """With the figures of the whole job, which ends now. `rows` and `size` are the input's."""
    computing = {}
    for name, intervals in costs.intervals.items():
        computing[name] = [own for own in intervals if own.phase in DEVICE_PHASES]
        for own in intervals:
            if own.phase not in DEVICE_PHASES:  # a transfer, which is the host's work
                timeline.add(own)
    total_seconds = timeline.close(computing.values())
    metrics = summarise(group, costs, rows, total_seconds, baseline)
    metrics["phases"] = _listed(costs.phases | timeline.costs())
    metrics["timeline"] = timeline.spans(computing, total_seconds)

    seconds = total_seconds - timeline.seconds_in("baseline")
    stretches = [(own.start, own.end) for intervals in computing.values() for own in intervals]
    busy: dict[Stage, float] = {
        "read": timeline.seconds_in("fetch", "read"),
        "devices": covered(stretches),
        "spill": timeline.seconds_in("spill"),
        "write": timeline.seconds_in("write", "store"),
    }
    efficiency = baseline_seconds = None
    if baseline is not None:
        # The baseline's result is thrown away, but it would have to be published too.
        baseline_seconds = baseline.seconds + timeline.seconds_in("store")
        efficiency = costs.fewest * baseline_seconds / (costs.count * seconds)
    metrics["whole_job"] = WholeJob(
        seconds=seconds,
        rows_per_second=rows / seconds,
        bytes_per_second=size / seconds,
        device_busy_fraction=sum(end - start for start, end in stretches) / (costs.count * seconds),
        bound_by=max(busy, key=lambda stage: busy[stage]),
        scaling_efficiency=efficiency,
        baseline_seconds=baseline_seconds,
    )
    return metrics


def _summed(ledgers: Iterable[Mapping[str, Cost]]) -> dict[str, Cost]:
    total: dict[str, Cost] = {}
    for costs in ledgers:
        for name, cost in costs.items():
            earlier = total.get(name, Cost())
            total[name] = Cost(earlier.seconds + cost.seconds, earlier.bytes + cost.bytes)
    return total


def _listed(costs: Mapping[str, Cost]) -> list[Phase]:
    return [
        Phase(name=name, seconds=costs[name].seconds, bytes=costs[name].bytes)
        for name in PHASES
        if name in costs
    ]
