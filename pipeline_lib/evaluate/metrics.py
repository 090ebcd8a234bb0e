"""Measures of one ranking. `ranks` are the places of its right hits: rising, from 0, with ignored images taken out."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.records import Box

RECALLS = np.linspace(0, 1, 21)  # where a precision-recall curve is sampled


def _precisions(ranks: NDArray[np.intp]) -> NDArray[np.float64]:
    return np.arange(1, len(ranks) + 1) / (ranks + 1)


def average_precision(ranks: NDArray[np.intp], positives: int) -> float:
    """The area under the precision-recall curve by trapezoids, as Oxford, Paris, Holidays and INSTRE measure it."""
    before = np.where(ranks == 0, 1.0, np.arange(len(ranks)) / np.maximum(ranks, 1))
    return float((before + _precisions(ranks)).sum() / (2 * positives))


def precision_at(ranks: NDArray[np.intp], k: int) -> float:
    """The share of the first K hits that are right."""
    return int((ranks < k).sum()) / k


def clipped_precision_at(ranks: NDArray[np.intp], k: int, positives: int) -> float:
    """Precision at K or at the last positive, whichever comes first, as revisited Oxford and Paris measure it."""
    return precision_at(ranks, min(k, int(ranks[-1]) + 1) if len(ranks) == positives else k)


def average_precision_at(ranks: NDArray[np.intp], k: int) -> float:
    """Eq. 5 of the colour neural descriptors paper: the precisions at the right hits in the first K, summed, over K.

    It divides by K, not by the number of positives, so it cannot reach 1 for a query with fewer than K.
    """
    return float(_precisions(ranks[ranks < k]).sum() / k) if k else 0.0


def precision_curve(ranks: NDArray[np.intp], positives: int) -> NDArray[np.float64]:
    """At each of `RECALLS`, the best precision at that recall or beyond; 0 where the ranking never gets there."""
    best = np.append(np.maximum.accumulate(_precisions(ranks)[::-1])[::-1], 0.0)
    needed = np.ceil(RECALLS * positives - 1e-9).astype(np.intp)
    return best[np.clip(needed - 1, 0, len(ranks))]


def best_overlap(box: Box, truths: Iterable[Box]) -> float:
    """A box's intersection over union with the true box that it fits best."""

    def area(x1: float, y1: float, x2: float, y2: float) -> float:
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    def overlap(truth: Box) -> float:
        shared = area(max(box[0], truth[0]), max(box[1], truth[1]), min(box[2], truth[2]), min(box[3], truth[3]))
        return shared / (area(*box) + area(*truth) - shared)

    return float(max(map(overlap, truths)))
