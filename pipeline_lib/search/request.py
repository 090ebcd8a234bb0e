"""What a search is asked, and what it answers."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

from resight.pipeline_lib.errors import UserError, require_count
from resight.pipeline_lib.records import Box, Hit

if TYPE_CHECKING:
    from resight.pipeline_lib.corpus.decode import ImageLike

DEFAULT_K = 20


@dataclass(frozen=True, slots=True)
class Example:
    """An image, or a box in one, that shows what to look for."""

    image: "ImageLike"
    box: Box | None = None


@dataclass(frozen=True, slots=True)
class SearchSettings:
    """Plain values, so that a flow can take them as parameters."""

    k: int | None = None  # None means 20, or every match if `min_score` is given
    min_score: float | None = None  # None means the recipe's own, if it has one
    expand: bool = False
    stride: int | None = None  # hits admitted in each step of the colour paper's expansion
    device: str = "auto"
    workers: int | None = None  # None means one for each core

    def __post_init__(self) -> None:
        require_count("K", self.k)
        require_count("The stride", self.stride)
        require_count("The number of workers", self.workers)
        if self.min_score is not None and (not isinstance(self.min_score, Real) or math.isnan(self.min_score)):
            raise UserError(f"The minimum score is {self.min_score!r}; give a number, such as 0.5.")
        if self.stride is not None and not self.expand:
            raise UserError("A stride has a use only in expansion; add --expand, or leave the stride out.")

    @property
    def limit(self) -> int | None:
        """The most hits to return."""
        return DEFAULT_K if self.k is None and self.min_score is None else self.k


@dataclass(frozen=True, slots=True)
class Answer:
    """What one query came to."""

    hits: list[Hit]
    error: str | None = None  # why it could not be asked, as one sentence
