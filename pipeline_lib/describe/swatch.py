"""`swatch`: a recipe with no network, for trying out and testing everything around one."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.describe.recipe import Describer, Recipe
from resight.pipeline_lib.records import Description, Picture, Query

_CELLS = 4  # a side


class SwatchRecipe(Recipe):
    """The colours on a 4 x 4 grid, of the image and of each of its quarters. It finds copies, not objects."""

    method: Literal["swatch"] = "swatch"

    @property
    def pixels(self) -> int:
        return 64 * 64

    def load(self, device: str) -> Describer:
        return _SwatchDescriber()


class _SwatchDescriber:
    fingerprint = "none"
    _SPANS = np.array([[0, 0, 2, 2], [0, 0, 1, 1], [1, 0, 2, 1], [0, 1, 1, 2], [1, 1, 2, 2]]) / 2

    def describe(self, picture: Picture) -> Description:
        vectors = np.stack([_swatch(picture.pixels, span) for span in self._SPANS])
        return Description(vectors, (self._SPANS * np.tile([picture.width, picture.height], 2)).astype(np.float32))

    def describe_query(self, picture: Picture) -> Query:
        return Query.of_vector(_swatch(picture.pixels, self._SPANS[0]))


def _swatch(pixels: NDArray[np.uint8], span: NDArray) -> NDArray[np.float32]:
    centres = (np.arange(_CELLS) + 0.5) / _CELLS
    columns, rows = ((span[i] + centres * (span[i + 2] - span[i])) * pixels.shape[1 - i] for i in (0, 1))
    colours = pixels[np.ix_(rows.astype(int), columns.astype(int))].ravel() - np.float32(127.5)
    return colours / np.linalg.norm(colours)


RECIPES: dict[str, Recipe] = {"swatch": SwatchRecipe(name="swatch")}
