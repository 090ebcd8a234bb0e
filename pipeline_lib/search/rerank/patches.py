"""Match a query's patches with an image's, and count only the matches that agree on where the object lies."""

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import rough_kernel
from resight.pipeline_lib.describe.details import PATCH_WORDS
from resight.pipeline_lib.search.rerank.affine import (
    NOWHERE,
    Affine,
    area,
    in_fractions,
    refit,
    similarity,
    squared_misses,
)
from resight.pipeline_lib.search.rerank.nearest import nearest
from resight.pipeline_lib.search.rerank.pattern import Features

_BITS = 64 * PATCH_WORDS
_CUBED_COSINES = (np.maximum(np.cos(np.pi * np.arange(_BITS + 1) / _BITS), 0) ** 3).astype(np.float32)  # by distance
_ANCHORS = 14  # the best mutual matches, each pair of which proposes a map
_ZOOM = 5  # the most by which a query's patch may be larger or smaller than the image's


@rough_kernel
def match_patches(ours: Features, view: int, theirs: NDArray, their_width: float) -> tuple[float, Affine]:
    """The cubic mean of our patches' best cosines, each faded by its distance from the best map, and that map."""
    first, stop = ours.starts[view], ours.starts[view + 1]
    rows, columns, count = theirs.shape[0], theirs.shape[1], stop - first
    partners, distances, _, mutual = nearest(ours.codes, first, stop, theirs.reshape(rows * columns, PATCH_WORDS))
    matches, votes = np.empty((4, count), np.float32), np.empty(count, np.float32)
    for at in range(count):
        matches[0, at], matches[1, at] = ours.values[0, first + at], ours.values[1, first + at]
        matches[2, at] = (partners[at] % columns + 0.5) / columns * their_width
        matches[3, at] = (partners[at] // columns + 0.5) / rows / their_width
        votes[at] = _CUBED_COSINES[distances[at]] * ours.values[2, first + at]

    our_cell, their_cell = 1 / count, 1 / (rows * columns)  # areas
    anchors, weights = strongest(votes, mutual, _ANCHORS), np.empty(count, np.float32)
    affine, support = similarity(matches, anchors[0], np.sqrt(their_cell / our_cell), 0), 0.0
    for number, one in enumerate(anchors):
        for other in anchors[:number]:
            x, y = matches[0, one] - matches[0, other], matches[1, one] - matches[1, other]
            u, v = matches[2, one] - matches[2, other], matches[3, one] - matches[3, other]
            proposal = similarity(matches, one, (x * u + y * v) / (x * x + y * y), (x * v - y * u) / (x * x + y * y))
            cell = area(proposal) * our_cell
            if their_cell / _ZOOM**2 <= cell <= their_cell * _ZOOM**2:
                found = _support(matches, votes, proposal, 1.5**2 * max(cell, their_cell), weights)
                if found > support:
                    affine, support = proposal, found
    for _ in range(3):
        support = _support(matches, votes, affine, 2**2 * max(area(affine) * our_cell, their_cell), weights)
        if support <= 0:
            return 0.0, NOWHERE
        affine = refit(matches, weights, affine)
    return support ** (1 / 3), in_fractions(affine, ours.widths[view], their_width)


@rough_kernel
def strongest(values: NDArray, allowed: NDArray, most: int) -> NDArray[np.int64]:
    """The positions of the `most` largest values that are allowed, the largest first and the earlier of equals."""
    chosen, count = np.empty(most + 1, np.int64), 0
    for position in range(len(values)):
        if allowed[position]:
            at = count
            while at and values[chosen[at - 1]] < values[position]:
                chosen[at] = chosen[at - 1]
                at -= 1
            chosen[at], count = position, min(count + 1, most)
    return chosen[:count]


@rough_kernel
def _support(matches: NDArray, votes: NDArray, affine: Affine, squared_reach: float, weights: NDArray) -> float:
    squared_misses(matches, affine, weights)
    total, fade = np.float32(0), np.float32(1 / squared_reach)
    for at in range(len(votes)):
        weights[at] = votes[at] * max(np.float32(0), np.float32(1) - weights[at] * fade)
        total += weights[at]
    return float(total)
