"""The compress flow's tasks."""

from resight.pipeline_lib.fit import compression
from resight.pipeline_lib.fit.compression import CompressReport, CompressRequest, Fit
from resight.pipeline_lib.records import Progress
from resight.tasks.any_path import any_path_task


@any_path_task("fit-projection")
def fit_projection(request: CompressRequest, progress: Progress) -> Fit:
    return compression.fit_projection(request, progress)


@any_path_task("write-compressed")
def write_compressed(request: CompressRequest, fit: Fit, progress: Progress) -> CompressReport:
    return compression.write_compressed(request, fit, progress)
