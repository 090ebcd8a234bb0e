"""Pool a grid of patch tokens into overlapping regions."""

import numpy as np
from numpy.typing import NDArray

SPANS = (1, 3, 4, 6)  # spans a side in each grid of regions


def unit(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    """Scale the last axis to unit length. A zero vector stays zero."""
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)).astype(np.float32)


def pool_regions(patches: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each region's unit mean, (regions, dim), and its box in fractions of the grid, (regions, 4)."""
    rows, columns, _ = patches.shape
    cells = sorted({(*x, *y) for count in SPANS for y in _spans(rows, count) for x in _spans(columns, count)})
    vectors = np.stack([patches[y1:y2, x1:x2].sum(axis=(0, 1)) for x1, x2, y1, y2 in cells])
    return unit(vectors), (np.array(cells)[:, [0, 2, 1, 3]] / (columns, rows, columns, rows)).astype(np.float32)


def _spans(length: int, count: int) -> list[tuple[int, int]]:
    """`count` spans that cover `length` patches, each overlapping its neighbour by half."""
    step = length / (count + 1)
    starts = [min(round(number * step), length - 1) for number in range(count)]
    return [(start, max(round((number + 2) * step), start + 1)) for number, start in enumerate(starts)]
