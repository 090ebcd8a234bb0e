"""The ingest flow: plan, fan out over batches, commit, pack."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from dask.system import CPU_COUNT
from prefect import Flow, get_run_logger
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote

from resight.flows.any_path import any_path_flow
from resight.pipeline_lib.ingest.batch import BatchResult
from resight.pipeline_lib.ingest.request import IngestReport, IngestRequest
from resight.pipeline_lib.ingest.run import Ingestion, open_ingestion
from resight.tasks.ingest import commit_and_pack, describe_batch

_IN_FLIGHT = 2  # batches: while one is written, the next keeps the workers busy
_SOURCES_SHOWN = 100  # a server refuses a run whose parameters are large


def _flow(work: Callable[[IngestRequest], IngestReport]) -> Flow[..., IngestReport]:
    flow = any_path_flow("ingest")(work)
    flow.task_runner = ThreadPoolTaskRunner(max_workers=_IN_FLIGHT)  # type: ignore[assignment]
    return flow


@_flow
def ingest_flow(request: IngestRequest) -> IngestReport:
    """Bring an index up to date with its sources."""
    with open_ingestion(request, lambda *_: None) as ingestion:
        return _carry_out(ingestion)


def run_planned(ingestion: Ingestion) -> IngestReport:
    """The same flow for a plan that is made already, so that the sources are not listed twice."""
    shown = replace(ingestion.request, sources=ingestion.request.sources[:_SOURCES_SHOWN])
    return _flow(lambda request: _carry_out(ingestion))(shown)


def _carry_out(ingestion: Ingestion) -> IngestReport:
    running: deque[PrefectFuture[BatchResult]] = deque()

    def collect(leaving: int) -> None:
        while len(running) > leaving:
            ingestion.record(running.popleft().result())
            if ingestion.commit_is_due:
                commit_and_pack(ingestion)

    if ingestion.images:
        ingestion.load()
        ingestion.commit()
        with ingestion.workers(CPU_COUNT) as workers:
            for batch in ingestion.batches():
                running.append(describe_batch.submit(quote(batch), workers))  # type: ignore[call-overload]
                collect(leaving=_IN_FLIGHT - 1)
            collect(leaving=0)
    commit_and_pack(ingestion)
    report = ingestion.report()
    get_run_logger().info(report.summary())
    return report
