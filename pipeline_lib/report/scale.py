"""What the scaling experiment leaves in its folder: JSON, and a plot of time against count beside the paper's."""

import json
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure

from resight.pipeline_lib.scale.plan import DIM, PAPER, ScaleReport
from resight.pipeline_lib.store.disk import writing


def write_scale_report(report: ScaleReport, folder: Path) -> None:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    times, memory = figure.subplots(1, 2, sharex=True, width_ratios=(3, 2))
    counts = [point.count for point in report.points]
    times.loglog(list(PAPER), list(PAPER.values()), "s--", color="0.5", label=f"the paper, {DIM} values, on its laptop")
    times.loglog(counts, [point.seconds for point in report.points], "o-", ms=4, label=f"resight, {report.dim} values")
    times.set(xlabel="Vectors", ylabel="Seconds for one query, from the disk")
    times.legend(frameon=False, fontsize="small")
    megabytes = [point.memory / 1e6 for point in report.points]
    memory.plot(counts, megabytes, "o-", ms=4)
    memory.set(xlabel="Vectors", ylabel="Peak memory of the process, MB", ylim=(0, 1.2 * max(megabytes)))
    for axes in (times, memory):
        axes.spines[["top", "right"]].set_visible(False)
    name = f"scale-{report.count}x{report.dim}"
    with writing(folder):
        (folder / f"{name}.json").write_text(json.dumps(asdict(report), indent=1))
        figure.savefig(folder / f"{name}.png", dpi=110)
