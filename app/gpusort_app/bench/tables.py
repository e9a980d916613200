"""A finished study, for the terminal."""

from collections.abc import Iterator

from rich.table import Column, Table

from gpusort_app.bench.study import Scaling, Study
from gpusort_app.bench.workers import WorkerStudy


def tables(study: Study) -> Iterator[Table]:
    for algorithm in study.algorithms:
        table = _table(
            f"{algorithm}: bandwidth", study.unit, "keys", "ms", "M keys/s", "GB/s", "of copy rate"
        )
        for count in study.counts:
            for point in study.by_size(algorithm, count):
                table.add_row(
                    str(count),
                    f"{point.keys:,}",
                    _milliseconds(point.seconds),
                    f"{point.keys_per_second / 1e6:,.1f}",
                    f"{point.bandwidth_bytes_per_second / 1e9:,.1f}",
                    f"{point.bandwidth_fraction:.0%}",
                )
        yield table
        yield _scaling(f"{algorithm}: strong scaling", study, study.strong_scaling(algorithm))
        yield _scaling(f"{algorithm}: weak scaling", study, study.weak_scaling(algorithm))


def worker_table(study: WorkerStudy) -> Table:
    table = _table("Scaling over workers", "workers", "s", "ideal s", "MB/s", "efficiency")
    for point in study.points:
        times = (f"{seconds:,.2f}" for seconds in (point.seconds, point.ideal_seconds))
        speed = f"{point.bytes_per_second / 1e6:,.1f}"
        table.add_row(str(point.workers), *times, speed, f"{point.efficiency:.0%}")
    return table


def _scaling(title: str, study: Study, rows: list[Scaling]) -> Table:
    table = _table(title, study.unit, "keys", "ms", "ideal ms", "efficiency", "by the wall")
    for row in rows:
        times = map(_milliseconds, (row.point.seconds, row.ideal_seconds))
        shares = (f"{share:.0%}" for share in (row.efficiency, row.wall_efficiency))
        table.add_row(str(row.point.devices), f"{row.point.keys:,}", *times, *shares)
    return table


def _table(title: str, *headings: str) -> Table:
    columns = (Column(heading, justify="right") for heading in headings)
    return Table(*columns, title=title, title_justify="left", box=None, pad_edge=False)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f}"
