"""Follow an object round to its other sides, by searching again from the hits that surely show it."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.describe.details import View
from resight.pipeline_lib.describe.token_recipe import first_stage_weights
from resight.pipeline_lib.records import Box, Query
from resight.pipeline_lib.search.hits import Match, best_of
from resight.pipeline_lib.search.rerank.pattern import Pattern, pattern_of
from resight.pipeline_lib.search.rerank.shortlist import views_of
from resight.pipeline_lib.store.reader import Snapshot

SURE = 0.75  # the score from which a hit is searched from
LINK = 0.75
NEIGHBOURS = 24  # new images that are compared with each of those
_ROUNDS, _SEEDS = 8, 4
_FADE = 0.98  # of a score, for each step away from the query

Scanner = Callable[[list[Query], Collection[int]], list[list[Match]]]
Reranker = Callable[[Sequence[Pattern], Sequence[Match]], list[Match]]


def expand(
    snapshot: Snapshot, direct: Sequence[Match], heads: int, is_whole: bool, scan: Scanner, rerank: Reranker
) -> list[Match]:
    best = {match.id: match for match in direct}
    followed: set[int] = set()
    for _ in range(_ROUNDS):
        sure = [match for match in best.values() if match.score >= SURE]
        seeds = sorted((match for match in sure if match.id not in followed), key=lambda m: (m.score, m.key))[:_SEEDS]
        if not seeds:
            break
        followed.update(seed.id for seed in seeds)
        stored = [
            (seed, *_example(snapshot, seed, views, heads, is_whole)) for seed, views in views_of(snapshot, seeds)
        ]
        neighbours = scan([query for _, query, _ in stored], [match.id for match in sure])
        links = [
            link._replace(score=_FADE * min(seed.score, link.score))
            for (seed, _, pattern), near in zip(stored, neighbours, strict=True)
            for link in rerank([pattern], near)
            if link.score >= LINK
        ]
        best = {match.id: match for match in best_of([best.values(), links])}
    return list(best.values())


def _example(snapshot: Snapshot, seed: Match, views: list[View], heads: int, is_whole: bool) -> tuple[Query, Pattern]:
    """What the index holds of a hit's box, so that its file need not be read."""
    assert seed.box is not None
    frames, shard = np.array([view.frame for view in views]), snapshot.shards[seed.shard]
    is_whole = is_whole and bool(_overlaps(seed.box, frames)[0] > 0.5)
    box = views[0].frame if is_whole else seed.box
    first, stop = shard.array("row_start")[seed.image : seed.image + 2]
    vectors, regions = shard.vectors_of(seed.image), shard.array("box")[first + heads : stop]
    probe = np.vstack([vectors[:heads], vectors[heads + np.argmax(_overlaps(box, regions))]])
    view = views[np.argmax(_overlaps(box, frames))]
    corner, size = np.tile(view.frame[:2], 2), np.tile(np.subtract(view.frame[2:], view.frame[:2]), 2)
    part = tuple(np.clip((box - corner) / size, 0, 1).tolist())
    return Query(probe[None], first_stage_weights(heads, is_whole)), pattern_of([view], part)


def _overlaps(box: Box, boxes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Intersection over union."""
    shared = np.maximum(np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2]), 0).prod(axis=1)
    return shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2] - box[0]) * (box[3] - box[1]) - shared)
