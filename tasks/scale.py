"""The scaling experiment's tasks."""

from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE

from resight.pipeline_lib.scale.run import ScaleRun
from resight.tasks.graphs.scan import scan_index


@task(name="write-wave", cache_policy=NO_CACHE, persist_result=False)
def write_wave(run: ScaleRun) -> None:
    run.write_wave()


@task(name="scan-wave", cache_policy=NO_CACHE, persist_result=False)
def scan_wave(run: ScaleRun) -> None:
    run.scan_wave(partial(scan_index, workers=run.request.workers))
