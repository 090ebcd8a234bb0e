"""Pixels as the tensors that networks trained on ImageNet take."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


def size_at_area(pixels: NDArray[np.uint8], side: int, multiple: int = 1) -> tuple[int, int]:
    """A width and height of about `side` squared pixels, in the picture's shape but no more slender than 1 to 8."""
    rows, columns = pixels.shape[:2]
    stretch = math.sqrt(min(max(columns / rows, 1 / 8), 8))
    width, height = (max(64, multiple * round(length / multiple)) for length in (side * stretch, side / stretch))
    return width, height


def resample(image: Image.Image, size: tuple[int, int], box: NDArray[np.float32] | None = None) -> NDArray[np.uint8]:
    """The image, or a box of it given in fractions, warped to `size`."""
    x1, y1, x2, y2 = (0, 0, 1, 1) if box is None else box.tolist()
    window = (x1 * image.width, y1 * image.height, x2 * image.width, y2 * image.height)
    return np.array(image.resize(size, Image.Resampling.BILINEAR, window))


def as_tensor(pixels: NDArray[np.uint8]) -> Tensor:
    """(n, rows, columns, 3) bytes as (n, 3, rows, columns) from 0 to 1, channels last in memory."""
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


def standardise(images: Tensor) -> Tensor:
    """(n, 3, rows, columns) from 0 to 1, scaled by ImageNet's statistics."""
    return (images - images.new_tensor(MEAN)[:, None, None]) / images.new_tensor(DEVIATION)[:, None, None]
