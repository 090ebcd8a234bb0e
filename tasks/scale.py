"""The scaling experiment's tasks."""

from functools import partial

from resight.pipeline_lib.scale.run import ScaleRun
from resight.tasks.any_path import any_path_task
from resight.tasks.graphs.scan import scan_index


@any_path_task("write-wave")
def write_wave(run: ScaleRun) -> None:
    run.write_wave()


@any_path_task("scan-wave")
def scan_wave(run: ScaleRun) -> None:
    run.scan_wave(partial(scan_index, workers=run.request.workers))
