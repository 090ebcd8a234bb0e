"""Images that may be among a query's best, and the floor below which none can be."""

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import kernel

# Once a candidate is rescored, `lower` and `upper` are its score, and `row`, `id` and `key` are set.
CANDIDATE = np.dtype(
    [
        ("id", np.int64),
        ("key", np.uint64),
        ("query", np.int32),
        ("shard", np.int32),
        ("image", np.int32),  # its position in the shard
        ("row", np.int32),  # of its best region in the shard, or -1
        ("lower", np.float32),
        ("upper", np.float32),
    ]
)
_RECORD = np.dtype((np.void, CANDIDATE.itemsize))  # NumPy copies these whole, and records field by field

# A tally is a histogram of one query's lower bounds over -1 to 1. Unlike a heap, it costs the same whatever K is.
# After the bins come the highest bin that K bounds have reached, and how many bounds lie above that bin.
_BINS = 2048
_LEVEL, _ABOVE = _BINS, _BINS + 1
TALLY = _BINS + 2
NO_LIMIT = 2**62  # as K


def join(groups: tuple[NDArray, ...]) -> NDArray:
    return groups[0] if len(groups) == 1 else np.concatenate([group.view(_RECORD) for group in groups]).view(CANDIDATE)


@kernel
def floor_of(tally: NDArray[np.int32], least: float) -> np.float32:
    """A score that K of the tallied bounds reach, or `least` if that is higher."""
    return np.float32(max(least, tally[_LEVEL] / (_BINS / 2) - 1) if tally[_LEVEL] else least)


@kernel
def count_in(tally: NDArray[np.int32], lower: np.float32, k: int) -> bool:
    """Tally a lower bound, and say whether that raised the floor."""
    place, level = min(int(np.floor(lower * np.float32(_BINS / 2))) + _BINS // 2, _BINS - 1), tally[_LEVEL]
    if place <= level:
        return False
    tally[place] += 1
    above = tally[_ABOVE] + 1
    raised = above >= k
    while above >= k:
        level += 1
        above -= tally[level]
    tally[_LEVEL], tally[_ABOVE] = level, above
    return raised


@kernel
def tallies_of(candidates: NDArray, queries: int, k: int) -> NDArray[np.int32]:
    tallies = np.zeros((queries, TALLY), np.int32)
    for candidate in candidates:
        count_in(tallies[candidate.query], candidate.lower, k)
    return tallies


@kernel
def floors_of(tallies: NDArray[np.int32], least: float) -> NDArray[np.float32]:
    floors = np.empty(len(tallies), np.float32)
    for query in range(len(tallies)):
        floors[query] = floor_of(tallies[query], least)
    return floors


@kernel
def keep_reaching(candidates: NDArray, floors: NDArray[np.float32], kept: NDArray) -> int:
    """Copy those whose upper bound reaches their query's floor to the front of `kept`, and return how many."""
    count = 0
    for number in range(len(candidates)):
        kept[count] = candidates[number]
        count += candidates[number].upper >= floors[candidates[number].query]
    return count


@kernel
def split(candidates: NDArray, queries: int, k: int, least: float, leaders: bool) -> tuple[NDArray, NDArray]:
    """Drop the candidates that cannot win, and part the others, in order, into those to rescore next and the rest.

    With `leaders`, only each query's best K or so are due, unless they are most of what is left.
    """
    floors, alive = floors_of(tallies_of(candidates, queries, k), least), np.empty_like(candidates)
    count = keep_reaching(candidates, floors, alive)
    leaders = leaders and count / queries - 64 > 1.5 * k
    due, waiting, kept = np.empty(count, candidates.dtype), 0, 0
    for number in range(count):
        candidate = alive[number]
        if candidate.row < 0 and not (leaders and candidate.lower < floors[candidate.query]):
            due[waiting] = candidate
            waiting += 1
        else:
            alive[kept] = candidate
            kept += 1
    return due[:waiting], alive[:kept]
