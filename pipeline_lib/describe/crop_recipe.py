"""The recipes of both papers: propose regions, describe each with a classification network, and perhaps pool them."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from resight.pipeline_lib.describe.proposers.registry import PROPOSERS
from resight.pipeline_lib.describe.recipe import Describer, Recipe

Network = Literal["vgg16", "alexnet"]
Layer = Literal["fc6", "fc7", "fc8"]
Colour = Literal["raw", "channels", "opponent", "intensity", "tcd"]
Entry = Literal["replicated", "zeroed"]
Pooling = Literal["none", "max", "sum", "average"]
Side = Annotated[int, Field(ge=64, le=2048)]

CROP_SIDE = 224  # what both networks were trained on
_THOROUGH_SIDE = 512  # about the size at which its authors run selective search


class CropRecipe(Recipe):
    method: Literal["crops"] = "crops"

    proposer: str = "detr"
    proposer_weights: str | None = None  # a file, in place of the published weights of `detr` or `rpn`
    proposer_side: Side | None = None  # it sees the image at this many pixels squared; None is its own usual size
    overlap: Annotated[float, Field(gt=0, le=1)] = 1.0  # a proposal with more IoU than this with a better one goes
    proposals: PositiveInt | Literal["all"] = 300  # how many of the best to take
    every: PositiveInt = 3  # of those, keep one in this many; a proposer that gives fewer is thinned less
    whole: bool = True  # the whole image is always one of the regions, so that any image can find itself

    network: Network = "vgg16"
    weights: str | None = None  # a file, in place of the network's published weights
    layer: Layer = "fc8"
    regions: Literal["roi-align", "crop"] = "roi-align"  # one pass an image, or as in the papers one pass a region
    side: Side = 384  # for `roi-align`, the network sees the image at this many pixels squared

    colour: Colour = "raw"
    entry: Entry = "replicated"  # how one plane fills the network's three input channels
    transform: Literal["pixels", "features"] = "pixels"  # what the opponent and TCD equations act on

    pooling: Pooling = "none"
    # Scale each region to unit length before pooling. The paper does not, but `roi_align` gives some small regions
    # such large activations that they would set most of the maxima.
    normalise: bool = True

    @field_validator("proposer")
    @classmethod
    def _is_registered(cls, proposer: str) -> str:
        if proposer not in PROPOSERS:
            raise ValueError(f"there is no proposer {proposer!r}; choose one of {', '.join(PROPOSERS)}")
        return proposer

    @model_validator(mode="after")
    def _weights_have_a_use(self) -> Self:
        if self.proposer_weights is not None and not PROPOSERS[self.proposer].learned:
            raise ValueError(f"the proposer {self.proposer!r} has no weights; leave out proposer_weights")
        return self

    @property
    def proposer_settings(self) -> tuple[str, str | None, int | None]:
        """The proposer's name, weights and side. Selective search needs a larger image to give over 100 regions."""
        many = self.proposals == "all" or self.proposals > 100 * self.every
        usual = _THOROUGH_SIDE if many and self.proposer == "selective-search" else None
        return self.proposer, self.proposer_weights, self.proposer_side or usual

    @property
    def pixels(self) -> int:
        if self.proposer == "whole":
            return (2 * CROP_SIDE) ** 2
        return max(1024, self.side, self.proposer_side or 0) ** 2

    def load(self, device: str) -> Describer:
        from resight.pipeline_lib.describe.crop_describer import load_crop_describer

        return load_crop_describer(self, device)


_THRESHOLD = 0.75  # Eq. 3 of the colour paper

RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for recipe in (
        CropRecipe(name="ne-raw", colour="raw", min_score=_THRESHOLD),
        CropRecipe(name="ne-o", colour="opponent", min_score=_THRESHOLD),
        CropRecipe(name="ne-o3", colour="intensity", min_score=_THRESHOLD),
        CropRecipe(name="ne-tcd", colour="tcd", min_score=_THRESHOLD),
        CropRecipe(name="ne-c", colour="channels", min_score=_THRESHOLD),
        CropRecipe(
            name="object-pool",
            proposer="selective-search",
            overlap=0.5,
            proposals=100,
            every=1,
            layer="fc6",
            pooling="max",
        ),
    )
}
