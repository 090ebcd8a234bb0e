"""The places in a picture: regions pooled from its patch tokens, tiles, and how central each place is."""

import numpy as np
from numpy.typing import NDArray

SPANS = (1, 3, 4, 6)  # spans a side in each grid of regions
_TILE_STEP = 0.75  # of a tile's side, so that neighbours overlap by a quarter
_SPREAD = 0.3  # of the bell that weights a picture's middle, in sides


def unit(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    """Scale the last axis to unit length. A zero vector stays zero."""
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)).astype(np.float32, copy=False)


def cell_centres(rows: int, columns: int) -> NDArray[np.float32]:
    """(rows * columns, 2): x and y in fractions of the grid, row by row."""
    y, x = np.divmod(np.arange(rows * columns), columns)
    return np.column_stack([(x + 0.5) / columns, (y + 0.5) / rows]).astype(np.float32)


def centrality(places: NDArray[np.floating]) -> NDArray[np.float32]:
    """From 1 in the middle to 0.06 in a corner. What a photo or a box is meant to show is seldom at its edge."""
    return np.exp(-np.square(places - 0.5).sum(axis=-1) / (2 * _SPREAD**2)).astype(np.float32)


def pool_regions(patches: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each region's unit mean, (regions, dim), and its box in fractions of the grid, (regions, 4)."""
    rows, columns, _ = patches.shape
    cells = sorted({(*x, *y) for count in SPANS for y in _spans(rows, count) for x in _spans(columns, count)})
    bands = {span: patches[slice(*span)].sum(axis=0) for span in {cell[2:] for cell in cells}}
    vectors = np.stack([bands[y1, y2][x1:x2].sum(axis=0) for x1, x2, y1, y2 in cells])
    return unit(vectors), (np.array(cells)[:, [0, 2, 1, 3]] / (columns, rows, columns, rows)).astype(np.float32)


def _spans(length: int, count: int) -> list[tuple[int, int]]:
    """`count` spans that cover `length` patches, each overlapping its neighbour by half."""
    step = length / (count + 1)
    starts = [min(round(number * step), length - 1) for number in range(count)]
    return [(start, max(round((number + 2) * step), start + 1)) for number, start in enumerate(starts)]


def tile_zoom(count: int) -> float:
    """How many times a picture's side is longer than a tile's, with `count` tiles a side."""
    return 1 + _TILE_STEP * (count - 1)


def choose_tiles(rows: int, columns: int, most: int, least_pixels: int) -> list[tuple[int, int, int, int]]:
    """The x1, y1, x2, y2 of the finest grid of up to `most` tiles a side that leaves each `least_pixels`, if any."""
    for count in range(min(most, rows, columns), 1, -1):
        zoom = tile_zoom(count)
        if rows * columns >= least_pixels * zoom**2:
            edges = [(number * _TILE_STEP / zoom, (number * _TILE_STEP + 1) / zoom) for number in range(count)]
            return [
                (round(x1 * columns), round(y1 * rows), round(x2 * columns), round(y2 * rows))
                for y1, y2 in edges
                for x1, x2 in edges
            ]
    return []
