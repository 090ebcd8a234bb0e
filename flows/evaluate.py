"""The evaluate flow: read a data set, ingest what the index lacks, search, score, draw."""

from pathlib import Path

from prefect import get_run_logger
from prefect.utilities.annotations import quote

from resight.flows.any_path import any_path_flow
from resight.flows.ingest import run_planned
from resight.pipeline_lib.evaluate.evaluation import Evaluation
from resight.pipeline_lib.evaluate.indexed import index_folder, pending_ingest
from resight.pipeline_lib.evaluate.request import EvaluateRequest, read_checked
from resight.pipeline_lib.ingest.run import open_ingestion
from resight.pipeline_lib.report.progress import shown_progress
from resight.tasks.evaluate import score_file, score_searches, write_results


@any_path_flow("evaluate")
def evaluate_flow(request: EvaluateRequest) -> Evaluation:
    """Score a recipe, or a file of rankings, by a data set's own protocol."""
    dataset = read_checked(request)  # quoted below, or Prefect would walk through every query's answers
    if request.rankings is not None:
        evaluation = score_file(request, quote(dataset))  # type: ignore[call-overload]
    else:
        with shown_progress(request.progress) as progress, index_folder(request) as index:
            if ingest := pending_ingest(request, dataset, index):
                with open_ingestion(ingest, progress) as ingestion:
                    run_planned(ingestion)
            evaluation = score_searches(request, quote(dataset), index, progress)  # type: ignore[call-overload]
    if request.out is not None:
        write_results(quote(evaluation), Path(request.out))  # type: ignore[call-overload]
    get_run_logger().info(f"mAP {100 * evaluation.means['mAP']:.1f}")
    return evaluation
