"""The compress flow: fit a projection, then write a new index through it."""

from resight.flows.any_path import any_path_flow
from resight.pipeline_lib.fit.compression import CompressReport, CompressRequest, check_request
from resight.pipeline_lib.report.progress import shown_progress
from resight.tasks.compress import fit_projection, write_compressed


@any_path_flow("compress")
def compress_flow(request: CompressRequest) -> CompressReport:
    """Write a smaller copy of an index."""
    check_request(request)
    with shown_progress(request.progress) as progress:
        return write_compressed(request, fit_projection(request, progress), progress)
