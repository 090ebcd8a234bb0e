"""Merge rescored candidates into each query's ranking."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.search.scan import Scan, cut, take


@dataclass(frozen=True, slots=True)
class Ranking:
    """One query's best images, best first. Every array has one value for each."""

    scores: NDArray[np.float32]
    ids: NDArray[np.int64]
    keys: NDArray[np.uint64]  # what breaks ties, the lesser first
    shards: NDArray[np.int32]  # positions in the snapshot's shards
    images: NDArray[np.int32]  # positions in those shards
    rows: NDArray[np.int32]  # of the best regions in those shards

    def __len__(self) -> int:
        return len(self.ids)


def best_first(scores: NDArray[np.float32], keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    """The order by falling score, then rising key. No two images are equal in it, so quicksort has one answer."""
    bits = (scores + np.float32(0)).view(np.int32).astype(np.int64)  # adding zero turns -0.0 into 0.0
    falling = np.where(bits < 0, bits & 0x7FFFFFFF, -bits)
    key_ranks = np.empty(len(keys), np.int64)
    key_ranks[np.argsort(keys, kind="quicksort")] = np.arange(len(keys))
    return np.argsort(falling << 32 | key_ranks, kind="quicksort")


def merge(scan: Scan, *groups: NDArray) -> list[Ranking]:
    candidates = cut(scan, *groups)
    order = best_first(candidates["lower"], candidates["key"])
    candidates = take(candidates, order[np.argsort(candidates["query"][order], kind="stable")])
    columns = [candidates[name].copy() for name in ("lower", "id", "key", "shard", "image", "row")]
    edges = np.searchsorted(candidates["query"], np.arange(scan.probes.queries + 1)).tolist()
    return [Ranking(*(column[first:stop][: scan.k] for column in columns)) for first, stop in pairwise(edges)]
