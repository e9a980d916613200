"""From the devices' ledgers to the figures that a job reports."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from gpusort.devices import Device, DeviceGroup
from gpusort.devices.ledger import Cost
from gpusort.engine.plan import Plan, equal_shares
from gpusort.report import PHASES, SORT_PHASES, DeviceShare, Metrics, Phase, ScalingBasis

_ROUNDS_KEPT = 64  # more are folded into one
_CLOCK_TICK = 1e-9  # a GPU's clock may see no time pass


class Costs:
    """What the last sort on `devices` cost."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self.by_device = ledgers = [device.ledger.costs() for device in devices]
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


def summarise(
    group: DeviceGroup, plan: Plan, rows: int, costs: Costs, baseline: Costs | None, seconds: float
) -> Metrics:
    basis: ScalingBasis
    device_seconds = plan.count * costs.sort_seconds
    if plan.count == 1:
        efficiency, basis = 1.0, "single-device"
    elif baseline is not None:
        efficiency, basis = plan.fewest * baseline.sort_seconds / device_seconds, "measured"
    else:
        efficiency, basis = costs.serial_seconds / device_seconds, "estimated"
    bandwidth = costs.sort_bytes / costs.sort_seconds
    shares = [stop - start for start, stop in pairwise(equal_shares(rows, plan.count))]
    return Metrics(
        device_kind=group.kind,
        device_count=plan.count,
        devices=[
            DeviceShare(name=device.name, uuid=device.info["uuid"], rows=share, phases=_listed(own))
            for device, share, own in zip(group.devices, shares, costs.by_device, strict=False)
        ],
        total_seconds=seconds,
        sort_seconds=costs.sort_seconds,
        rows_per_second=rows / costs.sort_seconds,
        bandwidth_bytes_per_second=bandwidth,
        bandwidth_fraction=bandwidth / group.copy_rate(plan.count),
        scaling_efficiency=efficiency,
        scaling_basis=basis,
        baseline_device_count=plan.fewest,
        exchanged_bytes=costs.exchanged_bytes,
        spilled_bytes=0,
        phases=_listed(costs.phases),
    )


def _listed(costs: Mapping[str, Cost]) -> list[Phase]:
    return [
        Phase(name=name, seconds=costs[name].seconds, bytes=costs[name].bytes)
        for name in PHASES
        if name in costs
    ]


def _added(phases: Iterable[Phase]) -> dict[str, Cost]:
    total: dict[str, Cost] = {}
    for phase in phases:
        seconds, moved = total.get(phase["name"], Cost())
        total[phase["name"]] = Cost(seconds + phase["seconds"], moved + phase["bytes"])
    return total


def lone_work(group: DeviceGroup, rows: int = 0) -> Metrics:
    """What the first device has booked, as a round of its own."""
    costs = Costs(group.devices[:1])
    return summarise(group, Plan(1, 1), rows, costs, None, costs.sort_seconds)


class Rounds:
    """The figures of a job that sorts several times."""

    def __init__(self) -> None:
        self._rounds: list[Metrics] = []

    def add(self, metrics: Metrics, *, produces: bool = False) -> None:
        """Each row of the result counts for a device in one round: that which `produces` it."""
        if not produces:
            for device in metrics["devices"]:
                device["rows"] = 0
        self._rounds.append(metrics)
        if len(self._rounds) > _ROUNDS_KEPT:
            self._rounds = [self.combined(0, {}, 0)]

    def combined(
        self, rows: int, files: Mapping[str, tuple[float, int]], seconds: float
    ) -> Metrics:
        """`files` are the seconds and bytes of the host's own phases."""
        rounds = self._rounds
        sort_seconds = sum(each["sort_seconds"] for each in rounds)

        def mean(figures: Sequence[float]) -> float:
            weights = [each["sort_seconds"] / sort_seconds for each in rounds]
            return sum(figure * weight for figure, weight in zip(figures, weights, strict=True))

        phases = _added(phase for each in rounds for phase in each["phases"])
        for name, (host_seconds, size) in files.items():
            phases[name] = Cost(host_seconds + phases.get(name, Cost()).seconds, size)
        metrics = max(rounds, key=lambda each: each["device_count"]).copy()
        metrics["devices"] = [device.copy() for device in metrics["devices"]]
        for index, device in enumerate(metrics["devices"]):
            own = [each["devices"][index] for each in rounds if index < each["device_count"]]
            device["rows"] = sum(part["rows"] for part in own)
            device["phases"] = _listed(_added(phase for part in own for phase in part["phases"]))
        metrics["exchanged_bytes"] = sum(each["exchanged_bytes"] for each in rounds)
        metrics["spilled_bytes"] = sum(each["spilled_bytes"] for each in rounds)
        metrics["total_seconds"], metrics["sort_seconds"] = seconds, sort_seconds
        metrics["rows_per_second"], metrics["phases"] = rows / sort_seconds, _listed(phases)
        bandwidths = [each["bandwidth_bytes_per_second"] for each in rounds]
        metrics["bandwidth_bytes_per_second"] = mean(bandwidths)
        metrics["bandwidth_fraction"] = mean([each["bandwidth_fraction"] for each in rounds])
        if (count := metrics["device_count"]) > 1:
            # A round on fewer devices leaves the others idle.
            shares = [each["scaling_efficiency"] * each["device_count"] / count for each in rounds]
            metrics["scaling_efficiency"] = mean(shares)
        return metrics
