"""An evaluation as a table for the terminal."""

from resight.pipeline_lib.evaluate.evaluation import Evaluation
from resight.pipeline_lib.report.text import printable


def score_table(evaluation: Evaluation) -> str:
    """One row a metric and one column a setup, in per cent but for UKBench's score, and then the notes."""
    dataset, setups = evaluation.dataset, evaluation.setups
    means = [setup.means for setup in setups.values()]
    rows = [["", *setups]] if len(setups) > 1 else []
    rows.append(["queries", *(f"{len(setup.queries):,}" for setup in setups.values())])
    for metric in dict.fromkeys(metric for each in means for metric in each):
        if metric == "IoU":
            rows.append(["boxes", *(f"{len(setup.overlaps):,}" for setup in setups.values())])
        rows.append([metric, *(_figure(metric, each.get(metric)) for each in means)])
    left = max(len(row[0]) for row in rows)
    extra = f" and {evaluation.distractors:,} distractors" if evaluation.distractors else ""
    lines = [
        f"{evaluation.system} on {dataset.name} ({dataset.layout} layout): {len(dataset.images):,} images{extra}",
        *(f"  {name:{left}}" + "".join(f"{cell:>9}" for cell in cells) for name, *cells in rows),
        *evaluation.notes,
    ]
    return "\n".join(map(printable, lines))


def _figure(metric: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if metric == "4xP@4" else f"{100 * value:.2f}"
