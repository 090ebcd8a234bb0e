"""Compare a query's colours with those of the place in an image where it was found."""

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import rough_kernel
from resight.pipeline_lib.describe.details import THUMBNAIL
from resight.pipeline_lib.describe.token_regions import cell_centres, centrality
from resight.pipeline_lib.search.rerank.affine import Affine
from resight.pipeline_lib.search.rerank.pattern import SWATCH

_WEIGHTS = centrality(cell_centres(SWATCH, SWATCH)).reshape(SWATCH, SWATCH) ** 1.5
_WEIGHTS /= _WEIGHTS.sum()
_LEVELS = 6  # of each channel in a histogram
_DARK = 60  # added to a pixel's sum, since the hue of a dark one is noise
_GREY = 4e-4  # added to the variances, so that two grey pictures neither agree nor disagree


@rough_kernel
def _chroma(pixel: NDArray) -> tuple[float, float]:
    red, green, blue = np.float32(pixel[0]), np.float32(pixel[1]), np.float32(pixel[2])
    total = red + green + blue + _DARK
    return (red - green) / total, (red + green - 2 * blue) / (3**0.5 * total)  # type: ignore[return-value]


@rough_kernel
def _bin(pixel: NDArray) -> int:
    return ((pixel[0] * _LEVELS >> 8) * _LEVELS + (pixel[1] * _LEVELS >> 8)) * _LEVELS + (pixel[2] * _LEVELS >> 8)


@rough_kernel
def match_colours(ours: NDArray, theirs: NDArray, affine: Affine) -> tuple[float, float]:
    """How alike the two are in chroma and in palette.

    The first, from -1 to 1, asks whether they vary alike from place to place, whatever the tint of the light. The
    second, from 0 to 1, is the overlap of their histograms. What falls outside the image lowers both.
    """
    weight = product = squares = our_a = our_b = their_a = their_b = 0.0
    histograms = np.zeros((2, _LEVELS**3), np.float32)
    for row in range(SWATCH):
        for column in range(SWATCH):
            x, y = (column + 0.5) / SWATCH, (row + 0.5) / SWATCH
            u, v = affine[0] * x + affine[1] * y + affine[2], affine[3] * x + affine[4] * y + affine[5]
            if 0 <= u < 1 and 0 <= v < 1:
                p, q = ours[row, column], theirs[int(v * THUMBNAIL), int(u * THUMBNAIL)]
                (a, b), (c, d) = _chroma(p), _chroma(q)
                share = _WEIGHTS[row, column]
                histograms[0, _bin(p)] += share
                histograms[1, _bin(q)] += share
                weight, product = weight + share, product + share * (a * c + b * d)
                squares += share * (a * a + b * b + c * c + d * d)
                our_a, our_b = our_a + share * a, our_b + share * b
                their_a, their_b = their_a + share * c, their_b + share * d
    if weight == 0:
        return 0.0, 0.0
    covariance = product - (our_a * their_a + our_b * their_b) / weight
    variances = squares - (our_a**2 + our_b**2 + their_a**2 + their_b**2) / weight
    return weight * 2 * covariance / (variances + _GREY * weight), np.sqrt(histograms[0] * histograms[1]).sum()
