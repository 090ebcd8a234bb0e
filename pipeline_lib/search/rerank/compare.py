"""Weigh the evidence that an image shows a query's object, and fit a box to it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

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
KEYPOINT_WEIGHT, COLOUR_WEIGHT = 0.15, 0.2
EVEN = 0.55  # the evidence that scores one half
_TRUSTED = 8  # keypoints from which their map is better than the patches'


class Evidence(NamedTuple):
    patches: float  # 0 to 1
    inliers: int
    colour: float  # -1 to 1
    box: Box
    hist: float = 0.0

    @property
    def score(self) -> float:
        """From 0 to 1. It depends on the two pictures alone, so it means the same in every collection."""
        keypoints = math.log(max(self.inliers / CHANCE, 1))
        total = self.patches + keypoints * (KEYPOINT_WEIGHT + COLOUR_WEIGHT * self.colour)
        return total**3 / (total**3 + EVEN**3) if total > 0 else 0.0


def compare(patterns: Sequence[Pattern], views: Sequence[View]) -> Evidence:
    """The evidence of the example and the view that go together best."""
    found = []
    for view in views:
        width = width_of(view.frame)
        for pattern in patterns:
            patches, inliers, colour, affine, hist = _compare(pattern, *view[1:], width)
            found.append(Evidence(patches, inliers, colour, _box(affine, view.frame, views[0].frame), hist))
    return max(found, key=lambda evidence: evidence.score)


@rough_kernel
def _compare(
    pattern: Pattern, patches: NDArray, codes: NDArray, points: NDArray, thumbnail: NDArray, width: float
) -> tuple[float, int, float, Affine, float]:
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
    colour, hist = match_colours(pattern.colours, thumbnail, affine)
    return mean, most, colour, affine, hist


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
