"""`resight.describe`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.corpus.decode import ImageLike, load_picture
from resight.pipeline_lib.describe.lanes import Lanes
from resight.pipeline_lib.describe.loading import load_describer
from resight.pipeline_lib.describe.recipes import RecipeLike, load_recipe


class Descriptors(NamedTuple):
    vectors: NDArray[np.float32]  # (rows, dim), each of unit length or zero
    boxes: NDArray[np.float32] | None  # (rows, 4) in pixels as displayed; None where one vector stands for the image


def describe(
    image: ImageLike, recipe: RecipeLike = "default", *, proposer: str | None = None, device: str = "auto"
) -> Descriptors:
    """The vectors that an index would keep of a path, PIL image or array, and the box of each."""
    chosen = load_recipe(recipe, proposer=proposer)
    picture = load_picture(image, pixels=chosen.pixels)
    describer = load_describer(chosen, device)
    with Lanes(1) as lanes:  # as an ingest does, so that the rounding is the same
        (description,) = lanes.map(describer.describe, [picture])
    return Descriptors(description.vectors, description.boxes)
