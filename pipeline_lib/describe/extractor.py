"""A network's activations for regions of an image: one pass for each, or one pass for all and `roi_align`."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torchvision.ops import roi_align

from resight.pipeline_lib.describe.colour import Plane, show_plane
from resight.pipeline_lib.describe.convnets import find_convnet_weights, load_convnet
from resight.pipeline_lib.describe.crop_recipe import CROP_SIDE, CropRecipe, Network
from resight.pipeline_lib.describe.devices import choose_device, choose_precision
from resight.pipeline_lib.describe.packed_layers import pack_layers
from resight.pipeline_lib.describe.tensors import as_tensor, resample, size_at_area, standardise
from resight.pipeline_lib.describe.weights import fingerprint_weights

_STRIDE = 16  # pixels to a cell of the last convolution's map
_REGIONS_AT_ONCE = 128  # bounds the memory, and still spreads the reading of fc6's weights over many rows
_GPU_MAPS_AT_ONCE = 32  # on a CPU one region at a time is fastest, since its maps stay in the cache


class Extractor(Protocol):
    fingerprint: str

    def extract(
        self, pixels: NDArray[np.uint8], boxes: NDArray[np.float32], planes: Sequence[Plane], recipe: CropRecipe
    ) -> NDArray[np.float32]:
        """Activations (regions, planes, width) of the recipe's layer, for boxes given in fractions."""


def shares_one_pass(boxes: NDArray[np.float32], recipe: CropRecipe) -> bool:
    """A lone region, such as a query, is always a crop: that is both exact and cheaper."""
    return recipe.regions == "roi-align" and len(boxes) > 1


class ConvNetExtractor:
    def __init__(self, network: Network, weights: str | None, device: str) -> None:
        self._device = choose_device(device)
        self._precision = choose_precision(self._device)
        file = find_convnet_weights(network, weights)
        self._network = load_convnet(network, file).requires_grad_(False)
        self._network.to(self._device, self._precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self._precision == torch.bfloat16:
            pack_layers(self._network)
        self.fingerprint = fingerprint_weights(file)
        on_cpu = self._device.type == "cpu"
        self._step = 1 if on_cpu else _GPU_MAPS_AT_ONCE
        self._turn: AbstractContextManager = nullcontext() if on_cpu else threading.Lock()

    def extract(
        self, pixels: NDArray[np.uint8], boxes: NDArray[np.float32], planes: Sequence[Plane], recipe: CropRecipe
    ) -> NDArray[np.float32]:
        """Threads take turns at a GPU, which works in half precision, and in smaller steps if memory runs out."""
        with self._turn, torch.autocast("cuda", torch.float16) if self._device.type == "cuda" else nullcontext():
            while True:
                try:
                    return self._extract(pixels, boxes, planes, recipe)
                except torch.OutOfMemoryError:
                    if self._step == 1:
                        raise
                    self._step //= 2

    @torch.inference_mode()
    def _extract(
        self, pixels: NDArray[np.uint8], boxes: NDArray[np.float32], planes: Sequence[Plane], recipe: CropRecipe
    ) -> NDArray[np.float32]:
        image = Image.fromarray(pixels)
        if shares_one_pass(boxes, recipe):
            scaled = resample(image, size_at_area(pixels, recipe.side, _STRIDE))
            shared = self._convolve(scaled[None], planes, recipe).float().contiguous()
            maps_of = partial(self._align, shared)
        else:
            maps_of = partial(self._crop, image, planes, recipe)
        step, activations = self._step, []
        for some in _in_runs(boxes, _REGIONS_AT_ONCE):
            pooled = torch.cat([self._network.condense(maps_of(few).flatten(0, 1)) for few in _in_runs(some, step)])
            activations.append(self._network.connect(pooled, recipe.layer))
        return torch.cat(activations).unflatten(0, (len(boxes), len(planes))).float().cpu().numpy()

    def _convolve(self, pixels: NDArray[np.uint8], planes: Sequence[Plane], recipe: CropRecipe) -> Tensor:
        """(n, rows, columns, 3) bytes to maps (n, planes, channels, rows / 16, columns / 16)."""
        images = as_tensor(pixels).to(self._device)
        inputs = (standardise(show_plane(images, plane, recipe.entry)) for plane in planes)
        maps = [self._network.features(one.to(self._precision, memory_format=torch.channels_last)) for one in inputs]
        return torch.stack(maps, dim=1)

    def _crop(
        self, image: Image.Image, planes: Sequence[Plane], recipe: CropRecipe, boxes: NDArray[np.float32]
    ) -> Tensor:
        return self._convolve(np.stack([resample(image, (CROP_SIDE, CROP_SIDE), box) for box in boxes]), planes, recipe)

    def _align(self, shared: Tensor, boxes: NDArray[np.float32]) -> Tensor:
        """Sample each box at as many cells as its own crop would have, ready for the last pooling."""
        _, planes, _, rows, columns = shared.shape
        windows = shared.new_tensor(boxes) * shared.new_tensor([columns, rows, columns, rows])
        maps = roi_align(shared.flatten(1, 2), [windows], self._network.cells, sampling_ratio=1, aligned=True)
        return maps.to(self._precision).unflatten(1, (planes, -1))


def _in_runs(boxes: NDArray[np.float32], length: int) -> list[NDArray[np.float32]]:
    return [boxes[start : start + length] for start in range(0, len(boxes), length)]
