"""Score rankings by a data set's protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate import metrics
from resight.pipeline_lib.evaluate.dataset import DataSet, Relevance, Topic
from resight.pipeline_lib.records import Box

BOXED_HITS = 25  # boxes are judged on the right hits among this many
KEPT_HITS = 5  # a query's result keeps this many of its first hits, and as many of its last right ones


@dataclass(frozen=True, slots=True)
class Ranking:
    """One query's hits, best first."""

    images: NDArray[np.intp]  # (hits,), places in `DataSet.images`; numbers past its end are distractors
    scores: NDArray[np.floating] | None = None  # (hits,)
    boxes: Sequence[Box | None] = ()  # of the first hits

    @classmethod
    def of_scores(cls, scores: NDArray[np.floating]) -> "Ranking":
        """From one score for each of `DataSet.images`."""
        order = np.argsort(-scores, kind="stable")
        return cls(order, scores[order])


@dataclass(frozen=True, slots=True)
class JudgedHit:
    rank: int  # from 1, with ignored images taken out
    image: str  # its name in the data set, or a distractor's path
    right: bool
    score: float | None
    box: Box | None


@dataclass(frozen=True, slots=True)
class QueryResult:
    """How one query did in one setup."""

    topic: Topic
    metrics: dict[str, float]  # as shares of 1, but for 4xP@4
    positives: int
    ranks: NDArray[np.intp]  # of its right hits, from 0, with ignored images taken out
    hits: tuple[JudgedHit, ...]  # the first few, and then the right ones that came last
    overlaps: tuple[float, ...]  # the IoU of each right hit in the first `BOXED_HITS` whose true box is known
    passed: int | None = None  # how many hits reach the threshold, if there is one


@dataclass(frozen=True, slots=True)
class SetupResult:
    """How all the queries did that have positives in one setup."""

    queries: tuple[QueryResult, ...]

    @property
    def means(self) -> dict[str, float]:
        """By metric: mAP, mP@K, mAP@K (Eq. 5) and, where they apply, 4xP@4 and those of thresholds and boxes."""
        means = {
            name if name == "4xP@4" else f"m{name}": fmean(query.metrics[name] for query in self.queries)
            for name in self.queries[0].metrics
        }
        if self.queries[0].passed is not None:  # over all the hits together, since a query may have none
            right = sum(int((query.ranks < query.passed).sum()) for query in self.queries if query.passed)
            if passed := sum(query.passed or 0 for query in self.queries):
                means["P@threshold"] = right / passed
            means["R@threshold"] = right / sum(query.positives for query in self.queries)
        if overlaps := self.overlaps:
            means |= {"IoU": fmean(overlaps), "IoU>=0.5": fmean(overlap >= 0.5 for overlap in overlaps)}
        return means

    @property
    def overlaps(self) -> list[float]:
        return [overlap for query in self.queries for overlap in query.overlaps]

    @property
    def curve(self) -> NDArray[np.float64]:
        """Mean precision at each of `metrics.RECALLS`."""
        return np.mean([metrics.precision_curve(query.ranks, query.positives) for query in self.queries], axis=0)

    def worst(self, count: int) -> list[QueryResult]:
        return sorted(self.queries, key=lambda query: query.metrics["AP"])[:count]


def score_rankings(
    dataset: DataSet,
    rankings: Iterable[Ranking],
    *,
    cuts: Sequence[int] = (),
    threshold: float | None = None,
    distractors: Sequence[str] = (),
) -> dict[str, SetupResult]:
    """Score one ranking for each of the data set's queries, in their order. The result is by setup.

    `cuts` replace the protocol's values of K. With a `threshold`, Eq. 5 is also taken with K the number of hits that
    reach it. `distractors` name the images numbered past the data set's own.
    """
    judge = _Judge(dataset, tuple(cuts) or dataset.protocol.cuts, threshold, distractors)
    results: dict[str, list[QueryResult]] = {setup: [] for setup in dataset.topics[0].relevance}
    for topic, ranking in zip(dataset.topics, rankings, strict=True):
        for setup, relevance in topic.relevance.items():
            if not relevance.positives <= relevance.ignore:
                results[setup].append(judge.score(topic, relevance, ranking))
    if not any(results.values()):
        raise UserError(f"None of the queries taken from {dataset.root} has a right answer; take more of them.")
    return {setup: SetupResult(tuple(queries)) for setup, queries in results.items() if queries}


class _Judge:
    WRONG, RIGHT, IGNORED = 0, 1, 2

    def __init__(
        self, dataset: DataSet, cuts: tuple[int, ...], threshold: float | None, distractors: Sequence[str]
    ) -> None:
        self.dataset, self.cuts, self.threshold = dataset, cuts, threshold
        self.names = (*dataset.images, *distractors)
        self.places = {name: place for place, name in enumerate(dataset.images)}

    def score(self, topic: Topic, relevance: Relevance, ranking: Ranking) -> QueryResult:
        verdicts = np.full(len(self.names), self.WRONG, np.int8)
        verdicts[[self.places[name] for name in relevance.positives]] = self.RIGHT
        verdicts[[self.places[name] for name in relevance.ignore]] = self.IGNORED
        positives = len(relevance.positives - relevance.ignore)
        judged = verdicts[ranking.images]
        kept = np.flatnonzero(judged != self.IGNORED)
        ranks = np.flatnonzero(judged[kept] == self.RIGHT)

        def hit(rank: int) -> JudgedHit:
            place = kept[rank]
            return JudgedHit(
                rank + 1,
                self.names[ranking.images[place]],
                bool(judged[place] == self.RIGHT),
                None if ranking.scores is None else float(ranking.scores[place]),
                ranking.boxes[place] if place < len(ranking.boxes) else None,
            )

        boxed = map(hit, ranks[ranks < BOXED_HITS].tolist()) if self.dataset.boxes else ()
        overlaps = tuple(
            metrics.best_overlap(found.box, self.dataset.boxes[found.image])
            for found in boxed
            if found.box is not None and found.image in self.dataset.boxes
        )
        passed = None
        if self.threshold is not None and ranking.scores is not None:
            passed = int((ranking.scores[kept] >= self.threshold).sum())
        measures = self._measure(ranks, positives, passed)
        shown = [*range(min(KEPT_HITS, len(kept))), *ranks[ranks >= KEPT_HITS][-KEPT_HITS:].tolist()]
        return QueryResult(topic, measures, positives, ranks, tuple(map(hit, shown)), overlaps, passed)

    def _measure(self, ranks: NDArray[np.intp], positives: int, passed: int | None) -> dict[str, float]:
        protocol = self.dataset.protocol
        measures = {"AP": metrics.average_precision(ranks, positives)}
        if protocol.top_four:
            measures["4xP@4"] = 4 * metrics.precision_at(ranks, 4)
        for k in self.cuts:
            measures[f"P@{k}"] = (
                metrics.clipped_precision_at(ranks, k, positives)
                if protocol.clipped
                else metrics.precision_at(ranks, k)
            )
        measures |= {f"AP@{k}": metrics.average_precision_at(ranks, k) for k in self.cuts}
        if passed is not None:
            measures["AP@threshold"] = metrics.average_precision_at(ranks, passed)
        return measures
