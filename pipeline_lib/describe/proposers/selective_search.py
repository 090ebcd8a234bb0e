"""Selective search (Uijlings et al.), in the fast mode of OpenCV's implementation."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.pipeline_lib.describe.tensors import resample, size_at_area

_SIDE = 256


class SelectiveSearch:
    fingerprint = ""

    def __init__(self, side: int) -> None:
        self._side = side

    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Ranked as its authors do, by place in the hierarchy times a random number, with size standing for place.

        OpenCV always finds the same boxes, but hides their places and shuffles them with the C library's `rand()`,
        which all threads share and which differs between systems. So its order is dropped.
        """
        size = size_at_area(pixels, self._side)
        search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()  # type: ignore[attr-defined]
        search.setBaseImage(cv2.cvtColor(resample(Image.fromarray(pixels), size), cv2.COLOR_RGB2BGR))
        search.switchToSelectiveSearchFast()
        rectangles = np.unique(np.reshape(search.process(), (-1, 4)), axis=0)  # x, y, width, height
        rectangles = rectangles[np.argsort(-rectangles[:, 2] * rectangles[:, 3], kind="stable")]
        ranks = np.arange(len(rectangles)) * np.random.RandomState(0).random_sample(len(rectangles))
        boxes = np.hstack([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]]) / (size * 2)
        return boxes[np.argsort(ranks, kind="stable")].astype(np.float32)


def load(weights: str | None, side: int | None, device: str) -> SelectiveSearch:
    return SelectiveSearch(side or _SIDE)
