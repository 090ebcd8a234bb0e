"""An experiment's finding as text, as JSON and as a plot."""

import json
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet
from resight.pipeline_lib.experiments.plan import Plan
from resight.pipeline_lib.experiments.table import Chart, Row, Table
from resight.pipeline_lib.report.text import printable


@dataclass(frozen=True, slots=True)
class Finding:
    label: str  # of the data set
    experiment: str
    dataset: DataSet
    plan: Plan
    table: Table

    @property
    def heading(self) -> str:
        return f"{self.label}, {len(self.dataset.images):,} images and {len(self.dataset.topics):,} queries"

    def __str__(self) -> str:
        columns = self.table.columns
        rows = [columns, *([_cell(row.get(column, "")) for column in columns] for row in self.table.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ("  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows)
        return "\n".join(map(printable, [f"{self.table.title}: {self.heading}", *lines, *self.table.notes]))

    def as_json(self) -> dict[str, Any]:
        recipes = {"colour": self.plan.colour.model_dump(), "pooling": self.plan.pooling.model_dump()}
        return {
            "experiment": self.experiment,
            "title": self.table.title,
            "dataset": self.label,
            "benchmark": self.dataset.benchmark,
            "images": len(self.dataset.images),
            "queries": len(self.dataset.topics),
            "rows": self.table.rows,
            "notes": self.table.notes,
            "settings": {**asdict(self.plan), **recipes, "cache": str(self.plan.cache)},
        }


def _cell(value: str | float) -> str:
    return f"{value:.2f}" if isinstance(value, float) else printable(str(value))


def save_finding(finding: Finding, folder: Path) -> None:
    try:
        (folder / f"{finding.experiment}.json").write_text(json.dumps(finding.as_json(), indent=1))
        with rc_context({"text.parse_math": False}):
            _draw(finding).savefig(folder / f"{finding.experiment}.png", dpi=110)
    except OSError as error:
        raise UserError(f"{folder} cannot be written ({error.strerror}); name another --out.") from None


def _draw(finding: Finding) -> Figure:
    charts = finding.table.charts
    figure = Figure(figsize=(max(9, 4.5 * len(charts)), 4.5), layout="constrained")
    figure.suptitle(f"{printable(finding.table.title)}\n{printable(finding.heading)}", fontsize=11)
    for axes, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        rows = [row for row in finding.table.rows if chart.only is None or row[chart.only[0]] == chart.only[1]]
        columns = [column for column in chart.ys if any(column in row for row in rows)]
        bars = all(isinstance(row[chart.x], str) for row in rows)
        (_bars if bars else _lines)(axes, chart, rows, columns)
        if len(columns) > 1:
            above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2, "frameon": False}
            axes.legend(fontsize=9, **(above if bars else {}))
    return figure


def _bars(axes: Axes, chart: Chart, rows: list[Row], columns: list[str]) -> None:
    rows = [row for row in rows if any(column in row for column in columns)]
    for number, column in enumerate(columns):
        height = 0.8 / len(columns)
        drawn = {place - 0.4 + height * (number + 0.5): row[column] for place, row in enumerate(rows) if column in row}
        axes.bar_label(axes.barh(list(drawn), list(drawn.values()), height, label=column), fmt="%.3g", padding=2)
    axes.set_yticks(range(len(rows)), [_cell(row[chart.x]) for row in rows])
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel(chart.measure)


def _lines(axes: Axes, chart: Chart, rows: list[Row], columns: list[str]) -> None:
    """A row without a number in `x` is a level to compare with. A paper's figures are stars in their line's colour."""
    points = [row for row in rows if not isinstance(row[chart.x], str)]
    colours = {column: f"C{number}" for number, column in enumerate(columns)}
    for column in columns:
        xs, ys = ([row[name] for row in points if column in row] for name in (chart.x, column))
        colour = colours.get(column.removeprefix("paper "), colours[column])
        if column.startswith("paper "):
            axes.plot(xs, ys, "*", markersize=11, color=colour, label=column)
        else:
            axes.plot(xs, ys, ".-", color=colour, label=column)
        for level in (row for row in rows if isinstance(row[chart.x], str) and column in row):
            label = column.replace(chart.ys[0], str(level[chart.x]))
            axes.axhline(float(level[column]), linestyle=":", color=colour, label=label)
    if chart.log and points:
        axes.set_xscale("log")
        ticks = sorted({round(float(row[chart.x])) for row in points})
        ticks = [tick for tick, above in pairwise(ticks) if above > 1.25 * tick] + ticks[-1:]  # or labels collide
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel=chart.only[1] if chart.only else chart.x, ylabel=chart.measure)
    axes.grid(alpha=0.3)
