"""The whole image as its only region."""

import numpy as np
from numpy.typing import NDArray


def whole_box() -> NDArray[np.float32]:
    return np.array([[0, 0, 1, 1]], np.float32)


class Whole:
    fingerprint = ""

    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        return whole_box()


def load(weights: str | None, side: int | None, device: str) -> Whole:
    return Whole()
