"""Follow an object round to its other sides, by searching again from the hits that surely show it.

A hit is searched from by what the index holds of it, so its file is not read. Every step must pass the re-ranker.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.describe.token_recipe import first_stage_weights
from resight.pipeline_lib.records import Box, Query
from resight.pipeline_lib.search.hits import Match, best_of
from resight.pipeline_lib.search.rerank.pattern import Pattern, pattern_of
from resight.pipeline_lib.search.rerank.shortlist import rerank, views_of
from resight.pipeline_lib.store.reader import Snapshot

SURE = 0.8  # the score from which a hit is searched from, and which a step from its box must reach
TWIN, TWIN_CONFIRMED = 0.9, 0.7  # the cosine and the score from which two images are nearly one view
BRIDGE = 0.85  # the cosine that will do for a view with several twins, as where a thin object turns its edge
_SEVERAL = 4
_TWIN_ROUNDS, _TWIN_SEEDS, _TWINS = 12, 16, 10  # scans; hits searched from in each; images that each of those may add
_BOX_ROUNDS, _BOX_SEEDS, _NEIGHBOURS = 6, 4, 24

# The best few images for each query, apart from some, with their cosines.
Scanner = Callable[[list[Query], int, Collection[int]], list[list[Match]]]
Reranker = Callable[[Sequence[Pattern], Sequence[Match]], list[Match]]


class Expansion:
    """Of one query. Its work is bounded, and does not depend on K."""

    def __init__(self, snapshot: Snapshot, examples: Sequence[Query], scan: Scanner, rerank: Reranker) -> None:
        self._snapshot, self._examples, self._scan, self._rerank = snapshot, examples, scan, rerank
        self._heads, self._is_whole = len(examples[0].weights) - 1, all(example.is_whole for example in examples)
        self._example = cache(self._read_example)
        self._best: dict[int, Match] = {}
        self._twins: set[int] = set()

    def expand(self, direct: Sequence[Match]) -> list[Match]:
        """The `direct` matches, some with higher scores, and those that they lead to."""
        self._best = {match.id: match for match in direct}
        self._follow_twins()
        self._follow_boxes()
        return list(self._best.values())

    def _follow_twins(self) -> None:
        """Walk through images that hardly differ, like the frames of a turn. The weakest step is the score."""
        weights = np.array([0.5, 0.5, *[0] * (self._heads - 1)], np.float32)  # the class token and the colours
        if wholes := [Query(example.probes, weights) for example in self._examples if example.is_whole]:
            for twin in best_of(self._scan(wholes, _TWINS, ())):
                known = self._best.get(twin.id)
                if known and known.score >= TWIN_CONFIRMED and twin.score >= TWIN:
                    self._best[twin.id] = known._replace(score=max(known.score, min(twin.score, 1)))
                    self._twins.add(twin.id)
        steps: dict[int, dict[int, Match]] = defaultdict(dict)  # from and to, with the cosine as the score
        followed: set[int] = set()
        for _ in range(_TWIN_ROUNDS):
            seeds = [seed for seed in self._sure(followed) if self._fills(seed)][:_TWIN_SEEDS]
            if not seeds:
                return
            queries = [Query(self._example(_place(seed))[0].probes, weights) for seed in seeds]
            for seed, near in zip(seeds, self._scan(queries, _TWINS + 1, followed), strict=True):
                for twin in near:
                    if twin.score >= BRIDGE and twin.id != seed.id:
                        steps[seed.id][twin.id], steps[twin.id][seed.id] = twin, seed._replace(score=twin.score)
            followed.update(seed.id for seed in seeds)
            self._take_steps(steps)

    def _take_steps(self, steps: dict[int, dict[int, Match]]) -> None:
        """Raise each image to the score of its best path, best first. A step that the re-ranker rejects is dropped."""
        queue: list[tuple[float, int, int, int, Match]] = []

        def leave(origin: Match) -> None:
            twins = [twin for twin in steps[origin.id].values() if twin.score >= TWIN]
            for twin in steps[origin.id].values() if len(twins) >= _SEVERAL else twins:
                heapq.heappush(queue, (-min(origin.score, twin.score), twin.key, origin.key, origin.id, twin))

        for match in self._sure(()):
            leave(match)
        while queue:
            fall, _, _, origin, twin = heapq.heappop(queue)
            known = self._best.get(twin.id)
            if known is None or known.score < -fall:
                (found,) = rerank(self._snapshot, [self._example(_place(self._best[origin]))[1]], [twin])
                if found.score < TWIN_CONFIRMED:
                    steps[origin].pop(twin.id, None)
                    continue
                self._best[twin.id] = _stepped(known, found, -fall)
                self._twins.add(twin.id)
                leave(self._best[twin.id])

    def _follow_boxes(self) -> None:
        """Search for what lies in the weakest sure boxes, which have most that is new. Scores multiply on the way."""
        followed = set(self._twins)
        for _ in range(_BOX_ROUNDS):
            seeds = self._sure(followed)[-_BOX_SEEDS:]
            if not seeds:
                return
            followed.update(seed.id for seed in seeds)
            queries, patterns = zip(*(self._example(_place(seed)) for seed in seeds), strict=True)
            neighbours = self._scan(list(queries), _NEIGHBOURS, [match.id for match in self._sure(())])
            for seed, pattern, near in zip(seeds, patterns, neighbours, strict=True):
                for found in self._rerank([pattern], near):
                    known, score = self._best.get(found.id), seed.score * found.score
                    if found.score >= SURE and (known is None or known.score < score):
                        self._best[found.id] = _stepped(known, found, score)

    def _sure(self, but: Collection[int]) -> list[Match]:
        return best_of([(match for match in self._best.values() if match.score >= SURE and match.id not in but)])

    def _boxes(self, match: Match) -> NDArray[np.float32]:
        """Of an image's rows, the first of which is all of it."""
        shard = self._snapshot.shards[match.shard]
        return shard.array("box")[slice(*shard.array("row_start")[match.image : match.image + 2])]

    def _fills(self, match: Match) -> bool:
        return bool(_overlaps(match.box, self._boxes(match)[:1])[0] > 0.5)

    def _read_example(self, seed: Match) -> tuple[Query, Pattern]:
        heads, boxes, is_whole = self._heads, self._boxes(seed), self._is_whole and self._fills(seed)
        box = boxes[0] if is_whole else np.array(seed.box)
        vectors = self._snapshot.shards[seed.shard].vectors_of(seed.image)
        probe = np.vstack([vectors[:heads], vectors[heads + np.argmax(_overlaps(box, boxes[heads:]))]])
        ((_, views),) = views_of(self._snapshot, [seed])
        view = views[np.argmax(_overlaps(box, np.array([view.frame for view in views])))]
        corner, size = np.tile(view.frame[:2], 2), np.tile(np.subtract(view.frame[2:], view.frame[:2]), 2)
        part = tuple(np.clip((box - corner) / size, 0, 1).tolist())
        return Query(probe[None], first_stage_weights(heads, is_whole)), pattern_of([view], is_whole, part)


def _place(match: Match) -> Match:
    """The image and the box alone, which are all that an example depends on."""
    return match._replace(score=0.0, row=-1, inliers=None)


def _stepped(known: Match | None, found: Match, score: float) -> Match:
    """A box that the query itself surely found is kept, since each step blurs one a little."""
    return (known if known and known.score >= SURE else found)._replace(score=score)


def _overlaps(box: Box | NDArray | None, boxes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Intersection over union."""
    low, high = np.reshape(np.asarray(box), (2, 2))
    shared = np.maximum(np.minimum(boxes[:, 2:], high) - np.maximum(boxes[:, :2], low), 0).prod(axis=1)
    return shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (high - low).prod() - shared)
