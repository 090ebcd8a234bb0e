"""The outcome of an evaluation, and its form as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from resight.pipeline_lib.evaluate.dataset import DataSet
from resight.pipeline_lib.evaluate.metrics import RECALLS
from resight.pipeline_lib.evaluate.scoring import QueryResult, SetupResult


@dataclass(frozen=True, slots=True)
class Evaluation:
    dataset: DataSet  # with the queries that were run
    setups: Mapping[str, SetupResult]
    system: str  # the recipe's name, or that of the file of rankings
    settings: Mapping[str, Any]  # what else the figures depend on
    distractors: int
    notes: tuple[str, ...]

    @property
    def main_setup(self) -> str:
        """The one that stands for the data set: Medium where there are three."""
        return "medium" if "medium" in self.setups else next(iter(self.setups))

    @property
    def means(self) -> dict[str, float]:
        """The main setup's metrics, such as `means["mAP"]`."""
        return self.setups[self.main_setup].means

    def as_json(self, *, queries: bool = True) -> dict[str, Any]:
        return {
            "dataset": str(self.dataset.root),
            "layout": self.dataset.layout,
            "benchmark": self.dataset.benchmark,
            "images": len(self.dataset.images),
            "distractors": self.distractors,
            "system": self.system,
            "settings": dict(self.settings),
            "notes": list(self.notes),
            "setups": {name: _setup_json(setup, queries) for name, setup in self.setups.items()},
        }


def _setup_json(setup: SetupResult, queries: bool) -> dict[str, Any]:
    summary = {"queries": len(setup.queries), "metrics": setup.means, "boxes_judged": len(setup.overlaps)}
    if not queries:
        return summary
    curve = {"recall": RECALLS.round(2).tolist(), "precision": setup.curve.tolist()}
    return summary | {"curve": curve, "results": [_query_json(query) for query in setup.queries]}


def _query_json(query: QueryResult) -> dict[str, Any]:
    return {
        "name": query.topic.name,
        "image": query.topic.image,
        "box": query.topic.box,
        "metrics": query.metrics,
        "positives": query.positives,
        "ranks": (query.ranks + 1).tolist(),
        "passed": query.passed,
        "overlaps": query.overlaps,
        "hits": [asdict(hit) for hit in query.hits],
    }
