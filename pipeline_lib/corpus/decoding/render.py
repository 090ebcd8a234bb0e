"""From a raster to a picture: cut, reduce, convert and turn, in the order that touches the fewest pixels."""

import math

import numpy as np
from PIL import Image

from resight.pipeline_lib.corpus.box import box_text
from resight.pipeline_lib.corpus.decoding.colour import resizable, to_srgb
from resight.pipeline_lib.corpus.decoding.raster import Raster
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Box, Picture

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class BoxOutsideError(UserError):
    """A box that does not touch its image."""


def render(raster: Raster, pixels: int, box: Box | None) -> Picture:
    image, metadata = raster.image, raster.metadata
    is_sideways = metadata.orientation >= 5
    width, height = raster.size[::-1] if is_sideways else raster.size
    frame = _frame(box, width, height)
    x1, y1, x2, y2 = _as_stored(frame, width, height, metadata.orientation)

    across, down = image.width / raster.size[0], image.height / raster.size[1]  # pixels held for each full-size one
    size = _fit((x2 - x1) * across, (y2 - y1) * down, pixels)
    if raster.can_draft:
        enough = math.ceil(raster.size[0] * size[0] / (x2 - x1)), math.ceil(raster.size[1] * size[1] / (y2 - y1))
        if drafted := image.draft(None, enough):
            across, down = drafted[1][2] / raster.size[0], drafted[1][3] / raster.size[1]
    image.load()

    part = x1 * across, y1 * down, min(x2 * across, image.width), min(y2 * down, image.height)
    image = to_srgb(resizable(image).resize(size, Image.Resampling.BICUBIC, part, reducing_gap=2), raster.profile)
    if metadata.orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[metadata.orientation])
    return Picture(np.array(image), frame, width, height, metadata.taken, metadata.position)


def _frame(box: Box | None, width: int, height: int) -> Box:
    """The whole pixels of the image that the box touches."""
    x1, y1, x2, y2 = box or (0, 0, width, height)
    if x1 >= width or y1 >= height or x2 <= 0 or y2 <= 0:
        raise BoxOutsideError(
            f"The box {box_text((x1, y1, x2, y2))} lies outside the image, which is {width} x {height} pixels; "
            "give x1,y1,x2,y2 in pixels of the image as displayed."
        )
    return max(0, math.floor(x1)), max(0, math.floor(y1)), min(width, math.ceil(x2)), min(height, math.ceil(y2))


def _as_stored(frame: Box, width: int, height: int, orientation: int) -> Box:
    x1, y1, x2, y2 = frame
    if orientation in (2, 3, 6, 7):
        x1, x2 = width - x2, width - x1
    if orientation in (3, 4, 7, 8):
        y1, y2 = height - y2, height - y1
    return (y1, x1, y2, x2) if orientation >= 5 else (x1, y1, x2, y2)


def _fit(width: float, height: float, pixels: int) -> tuple[int, int]:
    scale = min(1, math.sqrt(pixels / (width * height)))
    return max(1, min(pixels, round(width * scale))), max(1, min(pixels, round(height * scale)))
