"""What the re-ranker knows of an image or a query, and its form as bytes. docs/recipes.md gives the layout."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Box

LAYOUT = 1
PATCH_WORDS, KEYPOINT_WORDS = 6, 2  # 64-bit words in a code
THUMBNAIL = 48  # pixels a side
POINT_STEPS = 65536  # in a whole side, or a whole turn
_HEADER = struct.Struct("<4f4H")  # the frame, then the layout, rows, columns and keypoints


class View(NamedTuple):
    """One look at a picture: all of it, a tile, or a query at one scale or slant."""

    frame: Box
    patches: NDArray[np.uint64]  # (rows, columns, PATCH_WORDS)
    codes: NDArray[np.uint64]  # (keypoints, KEYPOINT_WORDS)
    points: NDArray[np.uint16]  # (keypoints, 4): x, y, size and angle in steps of width, height, sqrt(area) and a turn
    thumbnail: NDArray[np.uint8]  # (THUMBNAIL, THUMBNAIL, 3)


def pack_bits(values: NDArray[np.bool_]) -> NDArray[np.uint64]:
    return np.packbits(values, axis=-1).view(np.uint64)


def pack_views(views: Iterable[View]) -> bytes:
    pieces = []
    for view in views:
        pieces.append(_HEADER.pack(*view.frame, LAYOUT, *view.patches.shape[:2], len(view.codes)))
        pieces += [array.tobytes() for array in (view.patches, view.codes, view.points, view.thumbnail)]
    return b"".join(pieces)


def unpack_views(details: bytes | memoryview) -> list[View]:
    """The arrays share the memory of `details`, and cannot be written."""
    data, views, at = memoryview(details).toreadonly(), [], 0

    def take(dtype: type, *shape: int) -> NDArray:
        nonlocal at
        array: NDArray = np.ndarray(shape, dtype, data, at)
        at += array.nbytes
        return array

    while at < len(data):
        x1, y1, x2, y2, layout, rows, columns, count = _HEADER.unpack_from(data, at)
        if layout != LAYOUT:
            raise UserError("The index's re-ranking data is from a newer resight; upgrade resight.")
        at += _HEADER.size
        patches, codes = take(np.uint64, rows, columns, PATCH_WORDS), take(np.uint64, count, KEYPOINT_WORDS)
        points, thumbnail = take(np.uint16, count, 4), take(np.uint8, THUMBNAIL, THUMBNAIL, 3)
        views.append(View((x1, y1, x2, y2), patches, codes, points, thumbnail))
    return views
