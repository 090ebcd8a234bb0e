"""The compress flow's tasks."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from resight.pipeline_lib.fit import compression
from resight.pipeline_lib.fit.compression import CompressReport, CompressRequest, Fit
from resight.pipeline_lib.records import Progress


@task(name="fit-projection", cache_policy=NO_CACHE, persist_result=False)
def fit_projection(request: CompressRequest, progress: Progress) -> Fit:
    return compression.fit_projection(request, progress)


@task(name="write-compressed", cache_policy=NO_CACHE, persist_result=False)
def write_compressed(request: CompressRequest, fit: Fit, progress: Progress) -> CompressReport:
    return compression.write_compressed(request, fit, progress)
