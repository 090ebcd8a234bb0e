"""Show progress on stderr: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bars

from resight.pipeline_lib.records import Progress
from resight.pipeline_lib.report.text import duration_text

_LOG_SECONDS = 15


@contextmanager
def shown_progress(show: bool | None) -> Iterator[Progress]:
    """With `show` None, progress appears only on a terminal or in a notebook."""
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    if not (live if show is None else show):
        yield lambda *_: None
        return
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[figures]}")
    bars = Bars(*columns, console=console, redirect_stdout=False, disable=not live)
    stages: dict[str, tuple[TaskID, float, int]] = {}
    logged = time.monotonic()

    def update(stage: str, done: int, total: int) -> None:
        nonlocal logged
        now = time.monotonic()
        if stage not in stages:
            stages[stage] = bars.add_task(stage, figures=""), now, done
            bars.start()
        bar, started, first = stages[stage]
        figures = f"{done:,} of {total:,}"
        if done > first and now > started:
            rate = (done - first) / (now - started)
            figures += f", {rate:,.1f} a second, {duration_text((total - done) / rate)} left"
        bars.update(bar, completed=done, total=total, figures=figures)
        if not live and (now - logged >= _LOG_SECONDS or (done == total and stage != "Comparing")):
            logged = now
            print(f"{stage}: {figures}", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        if stages and live:
            bars.stop()
