"""Run experiments on data sets, and keep each one's table, JSON and plot."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import torch

from resight.pipeline_lib.describe.devices import choose_device
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet
from resight.pipeline_lib.experiments import colour, compression, pooling, regions
from resight.pipeline_lib.experiments.cache import ArrayCache, Describers
from resight.pipeline_lib.experiments.gallery import ScanIndex
from resight.pipeline_lib.experiments.output import Finding, save_finding
from resight.pipeline_lib.experiments.plan import Plan, check_names
from resight.pipeline_lib.experiments.sampling import sample_images
from resight.pipeline_lib.experiments.study import Study
from resight.pipeline_lib.experiments.table import Table
from resight.pipeline_lib.records import Progress
from resight.pipeline_lib.report.progress import shown_progress

EXPERIMENTS: dict[str, Callable[[Study], Table]] = {
    "descriptors": colour.compare_descriptors,
    "k": colour.vary_k,
    "threshold": colour.vary_threshold,
    "stride": colour.vary_stride,
    "proposals": regions.vary_proposals,
    "proposers": regions.compare_proposers,
    "readings": colour.compare_readings,
    "pooling": pooling.compare_pooling,
    "pooled-proposals": pooling.vary_pooled_proposals,
    "compression": compression.vary_size,
    "invariance": pooling.measure_invariance,
    "fast-path": regions.compare_fast_path,
    "finetuning": compression.compare_finetuning,
}
_QUIET_SECONDS = 2  # a stage that is over sooner, as one served from the cache is, shows no progress


def run_experiments(
    datasets: dict[str, DataSet],
    plan: Plan,
    out: Path,
    scan: ScanIndex,
    *,
    fit_on: Sequence[DataSet] = (),
    train_on: DataSet | None = None,
    progress: bool | None = False,
) -> Iterator[Finding]:
    """Give each finding once it is saved under `out`. Without `fit_on`, each set is fitted to the others given."""
    names = list(EXPERIMENTS) if plan.experiments is None else plan.experiments
    check_names("experiment", names, EXPERIMENTS)
    choose_device(plan.device)
    samples = {label: sample_images(dataset, plan.sample) for label, dataset in datasets.items()}
    for label, dataset in samples.items():
        if not dataset.topics or len(dataset.images) < 2:
            raise UserError(f"So few images of {label} leave no query with an answer; take a larger --sample.")
        try:
            (out / label).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"{out / label} cannot be made ({error.strerror}); name another --out.") from None
    with closing(ArrayCache(plan.cache / "descriptors.sqlite")) as cache, _threads(plan.workers):
        describers = Describers(cache, plan.device)
        for label, dataset in samples.items():
            others = fit_on or [other for other in samples.values() if other is not dataset]
            study = Study(dataset, plan, describers, scan, others, train_on)
            for name in dict.fromkeys(names):
                with shown_progress(progress) as shown:
                    study.progress = _if_slow(shown, name)
                    table = EXPERIMENTS[name](study)
                finding = Finding(label, name, dataset, plan, replace(table, notes=[*table.notes, *dataset.notes]))
                save_finding(finding, out / label)
                yield finding


def _if_slow(shown: Progress, experiment: str) -> Progress:
    """Number the stages, which recur, and pass on only those that last."""
    number, started, last = 0, 0.0, ("", 0)

    def report(stage: str, done: int, total: int) -> None:
        nonlocal number, started, last
        if stage != last[0] or done <= last[1]:
            number, started = number + 1, time.monotonic()
        last = stage, done
        if time.monotonic() - started > _QUIET_SECONDS:
            shown(f"{experiment}, step {number}, {stage}", done, total)

    return report


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(count or before[0])
    cv2.setNumThreads(count or before[1])
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])
