"""The finetune flow: gather classes, say what overlaps, train."""

import sys

from prefect import get_run_logger
from prefect.utilities.annotations import quote

from resight.flows.any_path import any_path_flow
from resight.pipeline_lib.fit.tuning import FinetuneReport, FinetuneRequest, plan_tuning
from resight.pipeline_lib.report.progress import shown_progress
from resight.pipeline_lib.report.text import printable
from resight.tasks.finetune import gather, train


@any_path_flow("finetune")
def finetune_flow(request: FinetuneRequest) -> FinetuneReport:
    """Train a recipe's network on a data set's classes. The same request goes on from the last checkpoint."""
    plan = quote(plan_tuning(request))  # or Prefect would walk through every query's answers
    material = gather(plan)  # type: ignore[call-overload]
    for note in map(printable, material.notes):  # before the hours of training that they may change
        get_run_logger().warning(note)
        if request.progress:
            print(note, file=sys.stderr)
    with shown_progress(request.progress) as progress:
        return train(plan, quote(material), progress)  # type: ignore[call-overload]
