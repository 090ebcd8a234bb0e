"""What an evaluation leaves in its folder: JSON, precision-recall curves and a sheet of the worst queries."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.evaluation import Evaluation
from resight.pipeline_lib.evaluate.metrics import RECALLS, precision_curve
from resight.pipeline_lib.evaluate.scoring import JudgedHit, QueryResult
from resight.pipeline_lib.report.sheet import SheetRow, Tile, write_sheet

RESULTS, CURVES, WORST = "results.json", "precision-recall.png", "worst-queries.jpg"
_WORST_QUERIES = 8
_SINGLE_CURVES = 60  # the most queries that are drawn one by one, behind the mean


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    worst = evaluation.setups[evaluation.main_setup].worst(_WORST_QUERIES)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RESULTS).write_text(json.dumps(evaluation.as_json(), indent=1))
        _draw_curves(evaluation).savefig(folder / CURVES, dpi=130)
    except OSError as error:
        raise UserError(f"The results cannot be written in {folder} ({error.strerror}); name another --out.") from None
    write_sheet(folder / WORST, [_sheet_row(evaluation, query) for query in worst])


def _draw_curves(evaluation: Evaluation) -> Figure:
    figure = Figure(figsize=(6.4, 5), layout="constrained")
    axes = figure.subplots()
    queries = evaluation.setups[evaluation.main_setup].queries
    single = queries[:: -(-len(queries) // _SINGLE_CURVES)]
    for name, setup in evaluation.setups.items():
        label = f"{name if len(evaluation.setups) > 1 else 'mean'}: mAP {100 * setup.means['mAP']:.1f}"
        axes.plot(RECALLS, setup.curve, linewidth=2.5, label=label, zorder=3)
    lines = [axes.plot(RECALLS, precision_curve(q.ranks, q.positives), "0.6", alpha=0.4, lw=0.7)[0] for q in single]
    lines[0].set_label("each query" if len(single) == len(queries) else f"{len(single)} of {len(queries)} queries")
    title = f"{evaluation.system} on {evaluation.dataset.name}".encode(errors="replace").decode()
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="Recall", ylabel="Precision (interpolated)", xlim=(0, 1), ylim=(0, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return figure


def _sheet_row(evaluation: Evaluation, query: QueryResult) -> SheetRow:
    def tile(hit: JudgedHit) -> Tile:
        score = "" if hit.score is None else f" ({hit.score:.3f})"
        return Tile(evaluation.dataset.path(hit.image), hit.box, f"{hit.rank}.{score} {hit.image}", hit.right)

    topic = query.topic
    caption = f"AP {100 * query.metrics['AP']:.1f} with {query.positives} to find: {topic.name}"
    return SheetRow(Tile(evaluation.dataset.path(topic.image), topic.box, caption), [tile(hit) for hit in query.hits])
