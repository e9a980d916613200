"""Progress bars for a sort's upload, its phases and its download."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

from gpusort import report

_TRANSFERS = ("upload", "download")


@contextmanager
def progress_bars() -> Iterator[report.Progress]:
    """On standard error, which must be a terminal. They leave no trace."""
    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description:8}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[phase]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=console.is_dumb_terminal,
    )
    tasks: dict[str, TaskID] = {}

    def show(step: str, fraction: float) -> None:
        name, phase = (step, "") if step in _TRANSFERS else ("sort", step)
        if name not in tasks:
            tasks[name] = bars.add_task(name, total=1, phase=phase)
        bars.update(tasks[name], completed=fraction, phase=phase)

    with bars:
        yield show
