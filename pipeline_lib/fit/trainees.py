"""A recipe's network as something to train: patches in, the features that a classifier is put on out."""

from abc import abstractmethod
from pathlib import Path

import torch
from torch import Tensor, nn

from resight.pipeline_lib.describe.colour import planes_of, show_plane
from resight.pipeline_lib.describe.convnets import find_convnet_weights, load_convnet
from resight.pipeline_lib.describe.crop_recipe import CROP_SIDE, CropRecipe, Layer
from resight.pipeline_lib.describe.recipe import Recipe
from resight.pipeline_lib.describe.tensors import standardise
from resight.pipeline_lib.describe.token_recipe import TokenRecipe
from resight.pipeline_lib.describe.weights import find_weights


class Trainee(nn.Module):
    network: nn.Module  # its state dict is what a recipe's `weights` can name
    source: Path  # the weights that it started from
    side: int  # of a patch, in pixels
    width: int  # of its features

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """Features (n, width) of RGB images (n, 3, side, side) from 0 to 1."""


class ConvNetTrainee(Trainee):
    """The classifier takes the place of fc8, as in the pooling paper, unless fc8 is itself the descriptor."""

    def __init__(self, recipe: CropRecipe) -> None:
        super().__init__()
        self.source = find_convnet_weights(recipe.network, recipe.weights)
        self.network = network = load_convnet(recipe.network, self.source).float()
        self._layer: Layer = "fc8" if recipe.layer == "fc8" else "fc7"
        self.side, self.width = CROP_SIDE, (network.fc8 if self._layer == "fc8" else network.fc7).out_features
        self._planes, self._entry = planes_of(recipe), recipe.entry

    def forward(self, images: Tensor) -> Tensor:
        choices = torch.randint(len(self._planes), (len(images),)).tolist()  # each patch is one of the colour planes
        shown = [show_plane(one[None], self._planes[i], self._entry) for one, i in zip(images, choices, strict=True)]
        return self.network(standardise(torch.cat(shown)).contiguous(memory_format=torch.channels_last), self._layer)


class TransformerTrainee(Trainee):
    """The classifier sees the class token and the mean patch token, since the recipes describe with both."""

    def __init__(self, recipe: TokenRecipe) -> None:
        from resight.pipeline_lib.describe.timm_transformer import load_transformer  # timm takes seconds to import

        super().__init__()
        self.source = find_weights(recipe.network, recipe.weights)
        self.network = self._model = load_transformer(recipe.network, self.source)
        self.side = self._model.patch_embed.patch_size[0] * min(round(recipe.tokens**0.5), 16)
        self.width = 2 * self._model.embed_dim

    def forward(self, images: Tensor) -> Tensor:
        mean, deviation = (images.new_tensor(self._model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
        tokens = self._model.forward_features((images - mean) / deviation)
        return torch.cat([tokens[:, 0], tokens[:, self._model.num_prefix_tokens :].mean(dim=1)], dim=1)


def load_trainee(recipe: Recipe) -> Trainee:
    if isinstance(recipe, CropRecipe):
        return ConvNetTrainee(recipe)
    assert isinstance(recipe, TokenRecipe)
    return TransformerTrainee(recipe)
