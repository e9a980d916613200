"""A finished study, as pictures. Each has a panel for each algorithm."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from gpusort_app.bench.settings import Algorithm
from gpusort_app.bench.study import Scaling, Study
from gpusort_app.bench.workers import WorkerStudy


def save_plots(study: Study, folder: Path) -> Iterator[Path]:
    # Bandwidth flatters needless passes, so keys per second always stand under it.
    pictures: dict[str, list[Callable[[Axes, Study, Algorithm], None]]] = {
        "bandwidth": [
            partial(_by_size, "bandwidth_bytes_per_second", "memory bandwidth", "B/s"),
            partial(_by_size, "keys_per_second", "keys sorted", "/s"),
        ],
        "scaling": [_strong_scaling, _weak_scaling],
    }
    for name, rows in pictures.items():
        columns = len(study.algorithms)
        figure = Figure(figsize=(max(7.5, 5 * columns), 7), layout="constrained")
        figure.suptitle(f"Uniform {study.dtype} keys\n{study.hardware}", fontsize="medium")
        panels = figure.subplots(len(rows), columns, squeeze=False)
        for draw, row in zip(rows, panels, strict=True):
            for algorithm, axes in zip(study.algorithms, row, strict=True):
                draw(axes, study, algorithm)
                _tidy(axes)
        lines, labels = panels[0][0].get_legend_handles_labels()
        figure.legend(lines, labels, loc="outside lower center", ncols=5, frameon=False)
        figure.savefig(path := folder / f"{name}.png", dpi=110)
        yield path


def save_worker_plot(study: WorkerStudy, folder: Path) -> Path:
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    figure.suptitle(f"One job\n{study.hardware}", fontsize="medium")
    axes = figure.subplots()
    times = [(point.seconds, point.ideal_seconds) for point in study.points]
    _against_ideal(axes, "workers", study.counts, times)
    _tidy(axes)
    axes.legend(frameon=False)
    figure.savefig(path := folder / "workers.png", dpi=110)
    return path


def _tidy(axes: Axes) -> None:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylim(0, 1.15 * axes.dataLim.ymax)


def _by_size(
    field: str, title: str, unit: str, axes: Axes, study: Study, algorithm: Algorithm
) -> None:
    for count in study.counts:
        figures = [getattr(point, field) for point in study.by_size(algorithm, count)]
        axes.plot(study.sizes, figures, marker="o", label=f"{count} {study.unit}")
    axes.set(title=f"{algorithm}: {title}", xlabel="keys", xscale="log")
    axes.yaxis.set_major_formatter(EngFormatter(unit))


def _strong_scaling(axes: Axes, study: Study, algorithm: Algorithm) -> None:
    axes.set_title(f"{algorithm}: strong scaling, {study.sizes[-1]:,} keys", fontsize="medium")
    _scaling(axes, study, study.strong_scaling(algorithm))


def _weak_scaling(axes: Axes, study: Study, algorithm: Algorithm) -> None:
    each = study.sizes[-1] // study.counts[-1]
    axes.set_title(f"{algorithm}: weak scaling, {each:,} keys each", fontsize="medium")
    _scaling(axes, study, study.weak_scaling(algorithm))


def _scaling(axes: Axes, study: Study, rows: list[Scaling]) -> None:
    times = [(row.point.seconds, row.ideal_seconds) for row in rows]
    _against_ideal(axes, study.unit, study.counts, times)


def _against_ideal(
    axes: Axes, unit: str, counts: list[int], times: list[tuple[float, float]]
) -> None:
    """For each count there are the measured and the ideal seconds."""
    seconds, ideal = zip(*times, strict=True)
    axes.plot(counts, seconds, marker="o", label="time, with its efficiency")
    axes.plot(counts, ideal, linestyle="--", color="gray", label="ideal")
    for count, (own, own_ideal) in zip(counts[1:], times[1:], strict=True):
        axes.annotate(
            f"{own_ideal / own:.0%}", (count, own), (0, 7), textcoords="offset points", ha="center"
        )
    axes.set(xlabel=unit, xticks=counts)
    axes.margins(x=0.08)
    axes.yaxis.set_major_formatter(EngFormatter("s"))
