"""Fixed windows at six scales, whatever the image shows: 91 boxes, the largest first."""

import numpy as np
from numpy.typing import NDArray

_SCALES = 6


class Grid:
    fingerprint = ""

    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """At scale n, n by n windows that overlap their neighbours by half."""
        boxes = [
            np.array([column, row, column + 2, row + 2]) / (n + 1)
            for n in range(1, _SCALES + 1)
            for row in range(n)
            for column in range(n)
        ]
        return np.array(boxes, np.float32)


def load(weights: str | None, side: int | None, device: str) -> Grid:
    return Grid()
