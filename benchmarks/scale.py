"""`resight bench scale` at full size, with long and with short vectors. A finished run in --work is not repeated."""

import json
import shutil
from collections.abc import Iterator

import resight
from benchmarks.inputs import Inputs
from benchmarks.tables import Table, time_text
from resight.pipeline_lib.report.text import duration_text, size_text
from resight.pipeline_lib.scale.plan import COUNT, DIM, PAPER


def run(inputs: Inputs) -> Iterator[Table]:
    columns = "Vectors", "Written", "Waves", "Scan", "The paper", "Planted neighbours found", "Peak memory"
    table, count, out = Table("scale", columns), 10_000 if inputs.small else COUNT, inputs.work / "scale"
    for dim in (DIM, 128):
        result = out / f"scale-{count}x{dim}.json"
        if not result.exists():
            resight.bench_scale(out, count, dim, progress=True)
        report = json.loads(result.read_text())
        memory = [point["memory"] for point in report["points"]]
        table.add(
            f"{count:,} x {dim}",
            size_text(report["bytes_written"]),
            str(report["waves"]),
            time_text(report["seconds"]),
            f"{duration_text(PAPER[COUNT])} (**{PAPER[COUNT] / report['seconds']:.0f}x**)" if dim == DIM else "",
            f"{report['found']} of {report['planted']}",
            f"{size_text(memory[0])} at the first shard, {size_text(max(memory))} at most",
        )
        if inputs.docs:
            shutil.copy(result.with_suffix(".png"), inputs.docs / f"scale-{dim}.png")
    yield table
