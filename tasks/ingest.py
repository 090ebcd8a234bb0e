"""The ingest flow's tasks."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from resight.pipeline_lib.ingest import batch as batches
from resight.pipeline_lib.ingest.batch import Batch, BatchResult, Workers
from resight.pipeline_lib.ingest.run import Ingestion


@task(name="describe-batch", cache_policy=NO_CACHE, persist_result=False)
def describe_batch(batch: Batch, workers: Workers) -> BatchResult:
    return batches.describe_batch(batch, workers)


@task(name="commit-and-pack", cache_policy=NO_CACHE, persist_result=False)
def commit_and_pack(ingestion: Ingestion) -> None:
    ingestion.pack()
