"""The compress flow: fit a projection, then write a new index through it."""

from prefect import flow

from resight.pipeline_lib.fit.compression import CompressReport, CompressRequest, check_request
from resight.pipeline_lib.report.progress import shown_progress
from resight.tasks.compress import fit_projection, write_compressed


@flow(name="compress", persist_result=False)
def compress_flow(request: CompressRequest) -> CompressReport:
    """Write a smaller copy of an index."""
    check_request(request)
    with shown_progress(request.progress) as progress:
        return write_compressed(request, fit_projection(request, progress), progress)
