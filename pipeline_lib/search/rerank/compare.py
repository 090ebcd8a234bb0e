"""Weigh the evidence that an image shows a query's object, and fit a box to it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import rough_kernel
from resight.pipeline_lib.describe.details import View
from resight.pipeline_lib.records import Box
from resight.pipeline_lib.search.rerank.affine import NOWHERE, Affine, area
from resight.pipeline_lib.search.rerank.colours import match_colours
from resight.pipeline_lib.search.rerank.keypoints import match_keypoints
from resight.pipeline_lib.search.rerank.patches import match_patches
from resight.pipeline_lib.search.rerank.pattern import Pattern, width_of

CHANCE = 3  # keypoints that agree by accident
WEIGHTS = 0.15, 0.3  # of the keypoints; and how far patches count whatever the palettes
_EVEN = 0.5  # the evidence that scores one half
_TRUSTED = 8  # keypoints from which their map is better than the patches'


class Evidence(NamedTuple):
    patches: float  # 0 to 1
    inliers: int
    chroma: float  # -1 to 1
    palette: float  # 0 to 1; always 1 for a box, which may well be sought in another light
    box: Box

    @property
    def score(self) -> float:
        """From 0 to 1. It depends on the two pictures alone, so it means the same in every collection."""
        total = float(weigh(self.patches, self.inliers, self.chroma, self.palette))
        return total**3 / (total**3 + _EVEN**3)


def weigh(patches: Any, inliers: Any, chroma: Any, palette: Any, weights: tuple[float, float] = WEIGHTS) -> Any:
    """Of numbers or arrays.

    Things of one kind have patches in common, so beyond a point these count only as far as the palettes agree. Chroma
    counts as far as keypoints show that the right places were compared.
    """
    keypoint_weight, kindred = weights
    likeness = np.minimum(patches, kindred + (patches - kindred) * palette**4)
    return likeness + keypoint_weight * (1 + chroma) * np.log(np.maximum(inliers / CHANCE, 1))


def compare(patterns: Sequence[Pattern], views: Sequence[View]) -> Evidence:
    """The evidence of the example and the view that go together best."""
    found = []
    for view in views:
        width = width_of(view.frame)
        for pattern in patterns:
            patches, inliers, chroma, palette, affine = _compare(pattern, *view[1:], width)
            found.append(Evidence(patches, inliers, chroma, palette, _box(affine, view.frame, views[0].frame)))
    return found[0] if len(found) == 1 else max(found, key=lambda evidence: evidence.score)


@rough_kernel
def _compare(
    pattern: Pattern, patches: NDArray, codes: NDArray, points: NDArray, thumbnail: NDArray, width: float
) -> tuple[float, int, float, float, Affine]:
    mean, best, affine, scales = 0.0, 0.0, NOWHERE, len(pattern.patches.widths)
    for view in range(scales):
        likeness, placed = match_patches(pattern.patches, view, patches, width)
        mean += likeness / scales
        if likeness > best:
            best, affine = likeness, placed
    most = 0
    for view in range(len(pattern.keypoints.widths)):
        inliers, placed = match_keypoints(pattern.keypoints, view, codes, points, width)
        if inliers > most and area(placed) > 0:
            most, affine = inliers, placed if inliers >= _TRUSTED else affine
    chroma, palette = match_colours(pattern.colours, thumbnail, affine)
    return mean, most, chroma, palette if pattern.is_whole else 1.0, affine


def _box(affine: Affine, view: Box, image: Box) -> Box:
    """The bounds of the ellipse that fills the query, since an object that is turned leaves its corners empty."""
    edges = []
    for axis in 0, 1:
        across, down, shift = affine[3 * axis : 3 * axis + 3]
        middle, half = (across + down) / 2 + shift, math.hypot(across, down) / 2
        low, high = (view[axis] + edge * (view[axis + 2] - view[axis]) for edge in (middle - half, middle + half))
        edges.append((round(max(low, image[axis]), 1), round(min(high, image[axis + 2]), 1)))
    (x1, x2), (y1, y2) = edges
    return (x1, y1, x2, y2) if x1 < x2 and y1 < y2 else view
