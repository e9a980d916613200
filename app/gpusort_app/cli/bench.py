"""`gpusort bench`"""

import argparse
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from gpusort.client import Client
from gpusort.devices import open_devices
from gpusort.spec import parse_options
from gpusort_app.bench.plots import save_plots, save_worker_plot
from gpusort_app.bench.settings import BenchSettings, WorkerBenchSettings
from gpusort_app.bench.study import Case, Study
from gpusort_app.bench.tables import tables, worker_table
from gpusort_app.bench.workers import WorkerStudy
from gpusort_app.cli.flags import add_device_flags, add_flags, given_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, BenchSettings)
    add_device_flags(parser)
    add_flags(parser, WorkerBenchSettings)


def run(arguments: argparse.Namespace) -> None:
    settings = parse_options(BenchSettings, given_flags(arguments, BenchSettings))
    console, folder = Console(markup=False, highlight=False), Path(settings.out)
    if given := given_flags(arguments, WorkerBenchSettings):
        _study_workers(parse_options(WorkerBenchSettings, given), settings.repeats, console, folder)
        return
    with open_devices(arguments.devices, peer_access=not arguments.no_peer_access) as group:
        study = Study(group, settings)
        folder.mkdir(parents=True, exist_ok=True)
        console.print(f"Uniform {study.dtype} keys on {study.hardware}", soft_wrap=True)
        study.run(_with_progress)

    for table in tables(study):
        console.print("", table)
    console.print("\nWrote", _save(study, folder), *save_plots(study, folder), soft_wrap=True)


def _study_workers(
    settings: WorkerBenchSettings, repeats: int, console: Console, folder: Path
) -> None:
    with Client(settings.server, settings.api_key or os.getenv("GPUSORT_API_KEY")) as client:
        study = WorkerStudy(client, settings, repeats)
        folder.mkdir(parents=True, exist_ok=True)
        console.print(study.hardware, soft_wrap=True)
        study.run(Console(stderr=True).print)
    console.print("", worker_table(study))
    console.print("\nWrote", _save(study, folder), save_worker_plot(study, folder), soft_wrap=True)


def _save(study: Study | WorkerStudy, folder: Path) -> Path:
    (path := folder / "bench.json").write_text(json.dumps(study.as_json(), indent=1) + "\n")
    return path


def _with_progress(cases: Sequence[Case]) -> Iterator[Case]:
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False) as progress:
        task = progress.add_task("", total=len(cases))
        for case in cases:
            doing = f"{case.algorithm}: {case.keys:,} keys on {case.devices}"
            progress.update(task, description=f"{doing:40}", refresh=True)
            if not progress.console.is_terminal:  # a log gets lines instead of a bar
                progress.console.print(doing)
            yield case
            progress.advance(task)
