"""Colour neural descriptors (section III-B of the colour paper): which planes the network sees, and how they join."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from resight.pipeline_lib.describe.crop_recipe import Colour, CropRecipe, Entry
from resight.pipeline_lib.describe.tensors import DEVIATION, MEAN

Plane = tuple[Literal["image", "rgb", "opponent", "tcd"], int]  # a colour space, and one of its three channels

_OPPONENT = (np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])).astype(np.float32)  # Eq. 1
_LEAST_PIXEL_DEVIATION = 1 / 255  # below one grey level there is only rounding to amplify

_PLANES: dict[Colour, tuple[Plane, ...]] = {
    "raw": (("image", 0),),
    "channels": (("rgb", 0), ("rgb", 1), ("rgb", 2)),
    "opponent": (("opponent", 0), ("opponent", 1), ("opponent", 2)),
    "intensity": (("opponent", 2),),
    "tcd": (("tcd", 0), ("tcd", 1), ("tcd", 2)),
}


def planes_of(recipe: CropRecipe) -> tuple[Plane, ...]:
    """What goes through the network for each region."""
    return _PLANES["channels" if recipe.transform == "features" and recipe.colour != "raw" else recipe.colour]


def show_plane(images: Tensor, plane: Plane, entry: Entry) -> Tensor:
    """One plane of RGB images (n, 3, rows, columns), as RGB images again. Black is 0 and white is 1."""
    space, channel = plane
    if space == "image":
        return images
    values = images[:, channel]
    if space == "opponent":  # shifted and scaled so that the range it can take is black to white
        row = _OPPONENT[channel]
        mixed = torch.einsum("nchw,c->nhw", images, images.new_tensor(row))
        values = (mixed - float(row[row < 0].sum())) / float(np.abs(row).sum())
    elif space == "tcd":  # Eq. 2, then given the mean and deviation that the network takes for 0 and 1
        deviation, mean = torch.std_mean(values, dim=(1, 2), correction=0, keepdim=True)
        values = (values - mean) / deviation.clamp(min=_LEAST_PIXEL_DEVIATION) * DEVIATION[channel] + MEAN[channel]
    filled = [values if entry == "replicated" or c == channel else torch.zeros_like(values) for c in range(3)]
    return torch.stack(filled, dim=-1).permute(0, 3, 1, 2)


def join_planes(activations: NDArray[np.float32], recipe: CropRecipe) -> NDArray[np.float32]:
    """The descriptor generation layer: (regions, planes, width) to (regions, dim), not yet of unit length."""
    if recipe.transform == "features":
        if recipe.colour == "opponent":
            activations = _OPPONENT @ activations
        elif recipe.colour == "intensity":
            activations = _OPPONENT[2:] @ activations
        elif recipe.colour == "tcd":
            deviation = activations.std(axis=2, keepdims=True)
            activations = (activations - activations.mean(axis=2, keepdims=True)) / np.where(deviation, deviation, 1)
    return activations.reshape(len(activations), -1)
