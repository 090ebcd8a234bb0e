"""Nearest neighbours between two sets of binary codes."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import kernel

_FAR = 1 << 30


def _count_ones(typing: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_ones: Any = intrinsic(_count_ones)


@kernel
def nearest(ours: NDArray, first: int, stop: int, theirs: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """For each of our codes: their nearest, its distance, the second's distance, and whether the choice is mutual.

    Ours are the columns `first` to `stop` of (words, n), so that the inner loops run over whole registers. Theirs are
    (m, words), at least one. There are fewer than 65,536 of each, and words come in pairs. Ties go to the earlier.
    """
    count = stop - first
    distances, back = np.empty(count, np.int32), np.empty(len(theirs), np.int32)
    best, second = np.full(count, _FAR, np.int32), np.full(count, _FAR, np.int32)  # each distance << 16 | position
    for their in range(len(theirs)):
        for word in range(0, theirs.shape[1], 2):
            low, high = theirs[their, word], theirs[their, word + 1]
            lows, highs = ours[word][first:stop], ours[word + 1][first:stop]
            if word == 0:
                for our in range(count):
                    distances[our] = _ones(lows[our] ^ low) + _ones(highs[our] ^ high)
            else:
                for our in range(count):
                    distances[our] += np.int32(_ones(lows[our] ^ low) + _ones(highs[our] ^ high))
        least = np.int32(_FAR)
        for our in range(count):
            key = np.int32(distances[our] << 16 | their)
            second[our] = min(second[our], max(best[our], key))
            best[our] = min(best[our], key)
            least = min(least, np.int32(distances[our] << 16 | our))
        back[their] = least & 0xFFFF
    partners, mutual = np.empty(count, np.int32), np.empty(count, np.bool_)
    for our in range(count):
        partners[our] = best[our] & 0xFFFF
        mutual[our] = back[partners[our]] == our
        best[our] >>= 16
        second[our] >>= 16
    return partners, best, second, mutual
