"""The finetune flow's tasks."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from resight.pipeline_lib.fit import tuning
from resight.pipeline_lib.fit.tuning import FinetuneReport, Material, TuningPlan
from resight.pipeline_lib.records import Progress


@task(name="gather-classes", cache_policy=NO_CACHE, persist_result=False)
def gather(plan: TuningPlan) -> Material:
    return tuning.gather(plan)


@task(name="train", cache_policy=NO_CACHE, persist_result=False)
def train(plan: TuningPlan, material: Material, progress: Progress) -> FinetuneReport:
    return tuning.train(plan, material, progress)
