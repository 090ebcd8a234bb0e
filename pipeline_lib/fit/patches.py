"""Class-balanced patches. Each is a function of its number alone, so a resumed run sees what an unbroken one would."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.pipeline_lib.corpus.decode import load_picture
from resight.pipeline_lib.describe.tensors import resample
from resight.pipeline_lib.fit.classes import Example

_LEAST_AREA = 0.25  # of the object's box, or of the image
_MOST_STRETCH = 4 / 3


def class_of_patch(number: int, classes: int, seed: int) -> int:
    """Every run of `classes` patches takes each class once, in a fresh order."""
    turn, place = divmod(number, classes)
    return int(np.random.default_rng([seed, 0, turn]).permutation(classes)[place])


def cut_patch(number: int, examples: Sequence[Example], side: int, seed: int) -> NDArray[np.uint8]:
    """A random window on one of a class's images, inside the object's box if that is known, as (side, side, 3)."""
    random = np.random.default_rng([seed, 1, number])
    example = examples[int(random.integers(len(examples)))]
    box = example.boxes[random.integers(len(example.boxes))] if example.boxes else None
    picture = load_picture(example.path, pixels=round(side * side / _LEAST_AREA), box=box)
    area, stretch = random.uniform(_LEAST_AREA, 1), _MOST_STRETCH ** random.uniform(-1, 1)
    size = np.minimum([math.sqrt(area * stretch), math.sqrt(area / stretch)], 1)
    corner = random.random(2) * (1 - size)
    window = np.concatenate([corner, corner + size]).astype(np.float32).clip(0, 1)
    return resample(Image.fromarray(picture.pixels), (side, side), window)
