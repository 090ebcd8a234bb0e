"""`resight.compress`."""

from resight.api.paths import PathLike, index_path
from resight.pipeline_lib.fit.compression import SAMPLE, CompressReport, CompressRequest, check_request
from resight.pipeline_lib.fit.itq import ROUNDS


def compress(
    index: PathLike,
    out: PathLike,
    *,
    pca: int | None = None,
    itq: int | None = None,
    fit_to: PathLike | None = None,
    sample: int = SAMPLE,
    rounds: int = ROUNDS,
    progress: bool | None = None,
) -> CompressReport:
    """Write a copy of an index to `out`, with each vector cut to `pca` values or to `itq` bits.

    The projection is fitted to `sample` vectors of the index, or of the index `fit_to`. Neither is changed.
    """
    second = None if fit_to is None else str(index_path(fit_to))
    request = CompressRequest(str(index_path(index)), str(index_path(out)), pca, itq, second, sample, rounds, progress)
    check_request(request)

    from resight.server.connection import prefect_server

    with prefect_server():
        from resight.flows.compress import compress_flow

        return compress_flow(request)
