"""One data set under experiment: describe it by any recipe, rank it, and score it by its own protocol."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.corpus.decode import load_picture
from resight.pipeline_lib.describe.crop_recipe import CropRecipe
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet
from resight.pipeline_lib.evaluate.scoring import Ranking, SetupResult, score_rankings
from resight.pipeline_lib.experiments.cache import Describers
from resight.pipeline_lib.experiments.gallery import Gallery, ScanIndex
from resight.pipeline_lib.experiments.plan import Plan
from resight.pipeline_lib.experiments.sampling import spread
from resight.pipeline_lib.experiments.table import Row
from resight.pipeline_lib.records import Picture, Progress

TIMED_IMAGES = 3

Job = TypeVar("Job")


def vary(recipe: CropRecipe, **changes: Any) -> CropRecipe:
    """The recipe with some settings changed. Another proposer does not take over the first one's weights and size."""
    if changes.get("proposer", recipe.proposer) != recipe.proposer:
        changes = {"proposer_weights": None, "proposer_side": None, **changes}
    return CropRecipe.model_validate({**recipe.model_dump(), **changes})


@dataclass
class Study:
    dataset: DataSet
    plan: Plan
    describers: Describers
    scan: ScanIndex
    others: Sequence[DataSet] = ()  # what PCA and ITQ may be fitted to
    training: DataSet | None = None  # what fine-tuning learns from, if not the data set itself
    progress: Progress = field(default=lambda stage, done, total: None)
    _results: dict[CropRecipe, SetupResult] = field(default_factory=dict)

    @cached_property
    def setup(self) -> str:
        """Of a revisited set's three setups, the one that the colour paper reports."""
        setups = self.dataset.topics[0].relevance
        return "medium" if "medium" in setups else next(iter(setups))

    @cached_property
    def most_positives(self) -> int:
        answers = (topic.relevance[self.setup] for topic in self.dataset.topics)
        most = max(len(relevance.positives - relevance.ignore) for relevance in answers)
        if not most:
            raise UserError(f"No query of {self.dataset.root} has a right answer; take a larger --sample.")
        return most

    @cached_property
    def cuts(self) -> tuple[int, ...]:
        """Each K for Eq. 5: the protocol's from 10 up, but none beyond what any query could fill."""
        wanted = [k for k in self.dataset.protocol.cuts if k >= 10] or [max(self.dataset.protocol.cuts)]
        return tuple(sorted({min(k, self.most_positives) for k in wanted}))

    @property
    def headline(self) -> str:
        """The measure by which the data set is known."""
        return "4xP@4" if self.dataset.protocol.top_four else "mAP"

    def pictures(self, recipe: CropRecipe, names: Sequence[str]) -> Iterator[Picture]:
        for done, name in enumerate(names, 1):
            yield load_picture(self.dataset.path(name), pixels=recipe.pixels)
            self.progress("images", done, len(names))

    def query_pictures(self, recipe: CropRecipe) -> Iterator[Picture]:
        for done, topic in enumerate(self.dataset.topics, 1):
            yield load_picture(self.dataset.path(topic.image), pixels=recipe.pixels, box=topic.box)
            self.progress("queries", done, len(self.dataset.topics))

    def image_vectors(self, recipe: CropRecipe) -> Iterator[NDArray[np.float32]]:
        """Each image's (rows, dim)."""
        describer = self.describers.cached(recipe)
        return (describer.describe(picture).vectors for picture in self.pictures(recipe, self.dataset.images))

    def query_vectors(self, recipe: CropRecipe, pictures: Iterable[Picture] | None = None) -> NDArray[np.float32]:
        """(queries, dim), of the data set's queries or of `pictures` that stand for them."""
        describer = self.describers.cached(recipe)
        pictures = self.query_pictures(recipe) if pictures is None else pictures
        return np.stack([describer.describe_query(picture).probes[0, 0] for picture in pictures])

    def gallery(self, images: Iterable[NDArray]) -> Gallery:
        return Gallery(images, self.plan.cache, self.scan)

    def score(self, rankings: Iterable[Ranking], threshold: float | None = None) -> SetupResult:
        cuts = sorted({10, *self.cuts})
        return score_rankings(self.dataset, rankings, cuts=cuts, threshold=threshold)[self.setup]

    def result(self, recipe: CropRecipe) -> SetupResult:
        """How the recipe does over the whole ranking, and at its own threshold."""
        if recipe not in self._results:
            with self.gallery(self.image_vectors(recipe)) as gallery:
                self._results[recipe] = self.score(gallery.rank(self.query_vectors(recipe)), recipe.min_score)
        return self._results[recipe]

    def measures(self, result: SetupResult) -> Row:
        """The data set's own measure, precision, and both forms of Eq. 5."""
        names = [self.headline, f"mP@{self.cuts[0]}", *(f"mAP@{k}" for k in self.cuts), "mAP@threshold"]
        return figures(result, *names)

    def timed_pictures(self, recipe: CropRecipe) -> list[Picture]:
        return list(self.pictures(recipe, spread(self.dataset.images, TIMED_IMAGES)))

    def seconds_to_describe(self, recipe: CropRecipe) -> float:
        return median_seconds(self.describers.uncached(recipe).describe, self.timed_pictures(recipe))


def median_seconds(work: Callable[[Job], object], jobs: Iterable[Job]) -> float:
    seconds = []
    for job in jobs:
        start = time.perf_counter()
        work(job)
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def figures(result: SetupResult, *names: str) -> Row:
    """Those of the named means that the result has: in percent, but for UKBench's score out of 4."""
    means = result.means
    return {name: means[name] * (1 if name == "4xP@4" else 100) for name in names if name in means}
