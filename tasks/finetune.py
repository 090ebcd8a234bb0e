"""The finetune flow's tasks."""

from resight.pipeline_lib.fit import tuning
from resight.pipeline_lib.fit.tuning import FinetuneReport, Material, TuningPlan
from resight.pipeline_lib.records import Progress
from resight.tasks.any_path import any_path_task


@any_path_task("gather-classes")
def gather(plan: TuningPlan) -> Material:
    return tuning.gather(plan)


@any_path_task("train")
def train(plan: TuningPlan, material: Material, progress: Progress) -> FinetuneReport:
    return tuning.train(plan, material, progress)
