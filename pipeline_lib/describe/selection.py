"""Which of a proposer's boxes become regions."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.ops import nms

from resight.pipeline_lib.describe.crop_recipe import CropRecipe
from resight.pipeline_lib.describe.proposers.whole import whole_box

_LEAST_SPAN = 1e-3  # of the image's side; a box thinner than this shows nothing


def select_regions(proposals: NDArray[np.float32], recipe: CropRecipe) -> NDArray[np.float32]:
    """Reject overlaps, take the best and thin them out. If there are none, the whole image is the region."""
    boxes = proposals.clip(0, 1)
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] >= _LEAST_SPAN).all(axis=1)]
    if not len(boxes):
        return whole_box()
    if recipe.overlap < 1:  # section 2.4 of the pooling paper
        by_rank = -torch.arange(len(boxes), dtype=torch.float32)
        boxes = boxes[nms(torch.from_numpy(boxes), by_rank, recipe.overlap).numpy()]
    asked = len(boxes) if recipe.proposals == "all" else recipe.proposals
    boxes = boxes[:asked]
    # Fig. 4 of the colour paper keeps every third of 300. A proposer that has only 100 to give keeps them all.
    boxes = boxes[:: math.ceil(len(boxes) * recipe.every / asked)]
    if recipe.whole and not (boxes == whole_box()).all(axis=1).any():
        room = None if recipe.proposals == "all" else math.ceil(asked / recipe.every)
        boxes = np.concatenate([whole_box(), boxes])[:room]
    return boxes
