"""The ingest flow: plan, fan out over batches, commit, pack."""

from collections import deque
from dataclasses import asdict

from dask.system import CPU_COUNT
from prefect import flow, get_run_logger
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote

from resight.pipeline_lib.ingest.batch import BatchResult
from resight.pipeline_lib.ingest.request import IngestReport, IngestRequest
from resight.pipeline_lib.ingest.run import Ingestion, open_ingestion
from resight.pipeline_lib.report.text import printable
from resight.tasks.ingest import commit_and_pack, describe_batch

_IN_FLIGHT = 2  # batches: while one is written, the next keeps the workers busy


@flow(name="ingest", task_runner=ThreadPoolTaskRunner(max_workers=_IN_FLIGHT), persist_result=False)  # type: ignore
def ingest_flow(request: IngestRequest) -> IngestReport:
    """Bring an index up to date with its sources."""
    with open_ingestion(request, lambda *_: None) as ingestion:
        return _carry_out(ingestion)


def run_planned(ingestion: Ingestion) -> IngestReport:
    """The same flow for a plan that is made already, so that the sources are not listed twice."""

    @flow(name=ingest_flow.name, task_runner=ingest_flow.task_runner.duplicate(), persist_result=False)
    def planned(request: dict[str, str]) -> IngestReport:
        return _carry_out(ingestion)

    # These are only for show, and the server takes neither a long list of files nor a name that is not UTF-8.
    return planned({name: printable(str(value)[:2000]) for name, value in asdict(ingestion.request).items()})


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
