"""Object-level pooling (section 2.3 of the pooling paper): one vector from the descriptors of an image's regions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.describe.crop_recipe import Pooling
from resight.pipeline_lib.describe.token_regions import unit

_POOLINGS: dict[Pooling, Callable[..., NDArray[np.float32]]] = {"max": np.max, "sum": np.sum, "average": np.mean}


def pool_regions(descriptors: NDArray[np.float32], pooling: Pooling, normalise: bool = False) -> NDArray[np.float32]:
    """(regions, dim) to (1, dim), or as they are for "none"; each row of unit length or zero."""
    if pooling != "none":
        descriptors = _POOLINGS[pooling](unit(descriptors) if normalise else descriptors, axis=0, keepdims=True)
    return unit(descriptors)
