"""Object-level pooling (section 2.3 of the pooling paper): one vector from the descriptors of an image's regions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.describe.crop_recipe import Pooling

_POOLINGS: dict[Pooling, Callable[..., NDArray[np.float32]]] = {"max": np.max, "sum": np.sum, "average": np.mean}


def pool_regions(descriptors: NDArray[np.float32], pooling: Pooling) -> NDArray[np.float32]:
    """(regions, dim) to (1, dim), or as they are for "none"; each row of unit length or zero."""
    if pooling != "none":
        descriptors = _POOLINGS[pooling](descriptors, axis=0, keepdims=True)
    lengths = np.linalg.norm(descriptors, axis=1, keepdims=True)
    return descriptors / np.where(lengths, lengths, np.float32(1))
