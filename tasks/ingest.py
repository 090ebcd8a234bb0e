"""The ingest flow's tasks."""

from resight.pipeline_lib.ingest import batch as batches
from resight.pipeline_lib.ingest.batch import Batch, BatchResult, Workers
from resight.pipeline_lib.ingest.run import Ingestion
from resight.tasks.any_path import any_path_task


@any_path_task("describe-batch")
def describe_batch(batch: Batch, workers: Workers) -> BatchResult:
    return batches.describe_batch(batch, workers)


@any_path_task("commit-and-pack")
def commit_and_pack(ingestion: Ingestion) -> None:
    ingestion.pack()
