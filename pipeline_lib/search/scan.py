"""The steps of an exact search: screen each part of a shard, cut to what can still win, and rescore that."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.search import kernels
from resight.pipeline_lib.search.kernels import CANDIDATE
from resight.pipeline_lib.search.probes import Probes
from resight.pipeline_lib.store.contents import spans, starts_of
from resight.pipeline_lib.store.shard import Shard

_GATHER_BYTES = 1 << 22  # of one plane, read at a time for rescoring
_RECORD = np.dtype((np.void, CANDIDATE.itemsize))  # NumPy copies these whole, and records field by field


@dataclass(frozen=True, slots=True)
class Scan:
    """What every step of one search is told."""

    shards: Sequence[Shard]
    probes: Probes
    k: int | None  # None keeps every image that reaches `least`
    least: float
    eligible: NDArray[np.bool_] | None  # by image id; None admits all

    def heaps(self, contenders: int) -> NDArray[np.float32]:
        """Room for each query's K best lower bounds, or none where K cannot cut anything."""
        return np.full((self.probes.queries, self.k if self.k and self.k <= contenders else 0), -np.inf, np.float32)


def take(candidates: NDArray, which: NDArray) -> NDArray:
    return candidates.view(_RECORD)[which].view(CANDIDATE)


def join(groups: Sequence[NDArray]) -> NDArray:
    return np.concatenate([group.view(_RECORD) for group in groups]).view(CANDIDATE)


def screen(scan: Scan, number: int, part: int, parts: int) -> NDArray:
    """The candidates in one of `parts` equal ranges of a shard's blocks, from its high plane alone."""
    shard = scan.shards[number]
    starts, blocks = shard.array("row_start"), len(shard.array("block_checksum"))
    eligible = np.ones(len(starts) - 1, bool) if scan.eligible is None else scan.eligible[shard.array("id")]
    if "scale" in shard:
        scale, residual = shard.array("scale"), shard.array("residual")
    else:
        scale = residual = np.ones(starts[-1], np.float32)
    heaps, found, count = scan.heaps(len(eligible)), np.empty(4096, CANDIDATE), 0
    for first, stop, high in shard.scan_blocks(blocks * part // parts, blocks * (part + 1) // parts):
        rows = slice(starts[first], starts[stop])
        block = high.view(np.int8), starts[first : stop + 1], scale[rows], residual[rows], eligible[first:stop]
        found, count = kernels.screen(*block, first, scan.probes, scan.least, heaps, found, count)
    found = found[:count]
    found["shard"] = number
    return take(found, found["upper"] >= _floors(scan, heaps)[found["query"]])


def cut(scan: Scan, *groups: NDArray) -> NDArray:
    """Keep the candidates whose upper bound reaches their query's K-th best lower bound. No other can win."""
    candidates = join(groups)
    return take(candidates, candidates["upper"] >= _floor_of_each(scan, candidates))


def share_out(scan: Scan, *groups: NDArray, leaders: bool) -> tuple[NDArray, NDArray]:
    """Cut, then split the candidates into those to rescore next, in the order of the files, and the others.

    Rescoring the K `leaders` first lifts the floor to a real score, which spares about three quarters of the rest.
    """
    candidates = join(groups)
    floors = _floor_of_each(scan, candidates)
    alive = candidates["upper"] >= floors
    due = alive & (candidates["lower"] >= floors if leaders else candidates["row"] < 0)
    chosen = take(candidates, due)
    order = np.argsort(chosen["shard"].astype(np.int64) << 32 | chosen["image"])
    return take(chosen, order), take(candidates, alive & ~due)


def rescore(scan: Scan, shares: tuple[NDArray, NDArray], part: int, parts: int) -> NDArray:
    """Exact scores for one of `parts` equal ranges of the candidates that are due. Part 0 carries the others along."""
    due, others = shares
    due = join([due[len(due) * part // parts : len(due) * (part + 1) // parts]])
    edges = np.flatnonzero(np.diff(due["shard"], prepend=-1, append=-1))
    for first, stop in pairwise(edges.tolist()):
        _rescore_in(scan.shards[due["shard"][first]], scan.probes, due[first:stop])
    return join([due, others]) if part == 0 else due


def _rescore_in(shard: Shard, probes: Probes, candidates: NDArray) -> None:
    starts = shard.array("row_start")
    images, firsts, places = np.unique(candidates["image"], return_index=True, return_inverse=True)
    firsts = np.append(firsts, len(candidates))
    step = max(1, _GATHER_BYTES * (len(starts) - 1) // (int(starts[-1]) * shard.width))
    for first in range(0, len(images), step):
        chosen = images[first : first + step]
        those = slice(firsts[first], firsts[first + len(chosen)])
        high = shard.plane_of("high", chosen).view(np.int8)
        if "low" in shard:
            low, scale = shard.plane_of("low", chosen), shard.array("scale")[spans(starts, chosen)]
        else:
            low, scale = high[:0], np.empty(0, np.float32)
        gathered = starts_of(starts[chosen + 1] - starts[chosen])
        kernels.rescore(candidates[those], places[those] - first, gathered, high, low, scale, probes)
    candidates["row"] += starts[candidates["image"]]
    candidates["id"], candidates["key"] = shard.array("id")[candidates["image"]], shard.array("key")[candidates["image"]]


def _floors(scan: Scan, heaps: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.maximum(heaps[:, 0] if heaps.shape[1] else np.full(len(heaps), -np.inf), scan.least, dtype=np.float32)


def _floor_of_each(scan: Scan, candidates: NDArray) -> NDArray[np.float32]:
    heaps = scan.heaps(len(candidates))
    kernels.find_floors(candidates, heaps)
    return _floors(scan, heaps)[candidates["query"]]
