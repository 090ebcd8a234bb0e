"""The records that flow between the steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels of the full-size image as displayed
Progress = Callable[[str, int, int], None]  # is told what is being done, how much of it is done, and of how much
CONFIDENT = 0.5  # the recommended threshold on a re-ranked score


@dataclass(frozen=True, slots=True)
class Picture:
    """An image, or a box of one, decoded and perhaps reduced."""

    pixels: NDArray[np.uint8]  # (rows, columns, 3), sRGB, upright
    frame: Box  # the part of the image that the pixels show
    width: int  # of the full-size image as displayed
    height: int
    taken: datetime | None = None  # the camera's local time
    position: tuple[float, float] | None = None  # latitude, longitude

    @property
    def is_whole(self) -> bool:
        return self.frame == (0, 0, self.width, self.height)


@dataclass(frozen=True, slots=True)
class Description:
    """What an index keeps of one image. Its first `Recipe.heads` rows describe all of it, and the others regions."""

    vectors: NDArray[np.float32]  # (rows, dim), each of unit length or zero
    boxes: NDArray[np.float32] | None  # (rows, 4); None where one vector stands for the image
    details: bytes = b""  # what a re-ranker needs, read only for a shortlist


@dataclass(frozen=True, slots=True)
class Query:
    """What the scan looks for. An image's score is that of its best probe, and a probe scores

    the sum over h < heads of weights[h] * cos(probe[h], row h) + weights[-1] * the best cos(probe[-1], region).
    """

    probes: NDArray[np.float32]  # (probes, heads + 1, dim), each of unit length or zero
    weights: NDArray[np.float32]  # (heads + 1,), none negative, with a sum of 1
    details: bytes = b""  # what a re-ranker needs
    is_whole: bool = False  # whether the example is an image, not a box in one

    @classmethod
    def of_vector(cls, vector: NDArray[np.float32]) -> "Query":
        """A plain cosine search for one unit vector."""
        return cls(vector[None, None], np.ones(1, np.float32))


@dataclass(frozen=True, slots=True)
class Hit:
    """One image file that matches a query."""

    path: str
    score: float
    box: Box | None
    reranked: bool = False
    inliers: int | None = None  # how many keypoints confirm it, if it was re-ranked


class Hits(list[Hit]):
    """A search's hits, best first."""

    def __init__(self, hits: Iterable[Hit] = (), reranked: int = 0) -> None:
        super().__init__(hits)
        self.reranked = reranked  # how many images the search re-ranked, returned or not
