"""Affine maps between matched places.

Matches are float32 (4 or more, n): x and y in the query, then in the image, each picture scaled to an area of 1.
A map is the six numbers of (x, y) -> (a x + b y + c, d x + e y + f).
"""

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import rough_kernel

Affine = tuple[float, float, float, float, float, float]
NOWHERE: Affine = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_STIFFNESS = 4e-4  # holds a map to its old shape in any direction along which the matches do not spread


@rough_kernel
def similarity(matches: NDArray, through: int, cosine: float, sine: float) -> Affine:
    """The map that takes one match exactly, and turns and scales by the complex factor cosine + i sine."""
    a, d = np.float64(cosine), np.float64(sine)
    x, y = matches[0, through], matches[1, through]
    return a, -d, matches[2, through] - a * x + d * y, d, a, matches[3, through] - d * x - a * y


@rough_kernel
def area(affine: Affine) -> float:
    """By how much it multiplies areas; negative if it mirrors."""
    return affine[0] * affine[4] - affine[1] * affine[3]


@rough_kernel
def squared_misses(matches: NDArray, affine: Affine, out: NDArray) -> None:
    a, b, c = np.float32(affine[0]), np.float32(affine[1]), np.float32(affine[2])
    d, e, f = np.float32(affine[3]), np.float32(affine[4]), np.float32(affine[5])
    x, y, u, v = matches[0], matches[1], matches[2], matches[3]
    for at in range(len(out)):
        across, down = a * x[at] + b * y[at] + c - u[at], d * x[at] + e * y[at] + f - v[at]
        out[at] = across * across + down * down


@rough_kernel
def refit(matches: NDArray, weights: NDArray, old: Affine) -> Affine:
    """Weighted least squares. Some weight is above zero."""
    total = mean_x = mean_y = mean_u = mean_v = heaviest = 0.0
    for at in range(len(weights)):
        total, heaviest = total + weights[at], max(heaviest, weights[at])
        mean_x, mean_y = mean_x + weights[at] * matches[0, at], mean_y + weights[at] * matches[1, at]
        mean_u, mean_v = mean_u + weights[at] * matches[2, at], mean_v + weights[at] * matches[3, at]
    mean_x, mean_y, mean_u, mean_v = mean_x / total, mean_y / total, mean_u / total, mean_v / total
    xx = yy = _STIFFNESS * heaviest
    xy, ux, uy, vx, vy = 0.0, xx * old[0], xx * old[1], xx * old[3], xx * old[4]
    for at in range(len(weights)):
        x, y = matches[0, at] - mean_x, matches[1, at] - mean_y
        u, v = weights[at] * (matches[2, at] - mean_u), weights[at] * (matches[3, at] - mean_v)
        xx, xy, yy = xx + weights[at] * x * x, xy + weights[at] * x * y, yy + weights[at] * y * y
        ux, uy, vx, vy = ux + u * x, uy + u * y, vx + v * x, vy + v * y
    determinant = xx * yy - xy * xy
    a, b = (ux * yy - uy * xy) / determinant, (uy * xx - ux * xy) / determinant
    d, e = (vx * yy - vy * xy) / determinant, (vy * xx - vx * xy) / determinant
    return a, b, mean_u - a * mean_x - b * mean_y, d, e, mean_v - d * mean_x - e * mean_y


@rough_kernel
def in_fractions(affine: Affine, our_width: float, their_width: float) -> Affine:
    """The same map between fractions of the two pictures, given their widths at an area of 1."""
    a, b, c, d, e, f = affine
    return (
        a * our_width / their_width,
        b / our_width / their_width,
        c / their_width,
        d * our_width * their_width,
        e / our_width * their_width,
        f * their_width,
    )
