"""DETR (Carion et al.) with a ResNet-50, trained on COCO: its 100 boxes, those most like an object first.

The forward pass is written out over the published tensors. It is short, and spares the papers' recipes a large library.
"""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torchvision.models import resnet50
from torchvision.ops import FrozenBatchNorm2d, box_convert

from resight.pipeline_lib.describe.checkpoints import expecting_weights, read_tensors
from resight.pipeline_lib.describe.devices import choose_device, choose_precision
from resight.pipeline_lib.describe.tensors import as_tensor, resample, size_at_area, standardise
from resight.pipeline_lib.describe.weights import find_weights, fingerprint_weights

REPOSITORY = "facebook/detr-resnet-50"
_SIDE = 640  # within the sizes at which it was trained, whose shorter sides run from 480 to 800
_BACKBONE = "model.backbone.conv_encoder.model."
_LAYERS, _HEADS, _WIDTH = 6, 8, 256


class Detr:
    def __init__(self, file: Path, side: int, device: torch.device) -> None:
        self._side, self._device, self._precision = side, device, choose_precision(device)
        with torch.device("meta"):
            resnet = resnet50(norm_layer=FrozenBatchNorm2d)
        resnet.fc = nn.Identity()
        with expecting_weights(file, REPOSITORY):
            tensors = read_tensors(file)
            backbone = {key.removeprefix(_BACKBONE): tensors.pop(key) for key in list(tensors) if _BACKBONE in key}
            resnet.load_state_dict(backbone, assign=True)
        _fold_norms(resnet)
        self._backbone = nn.Sequential(*list(resnet.children())[:-2])
        self._backbone.to(device, self._precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._tensors = {key.removeprefix("model."): tensor.to(device) for key, tensor in tensors.items()}
        self.fingerprint = fingerprint_weights(file)

    @torch.inference_mode()
    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        scaled = resample(Image.fromarray(pixels), size_at_area(pixels, self._side))
        logits, centres = self.detect(standardise(as_tensor(scaled[None])))
        no_object = logits.log_softmax(dim=1)[:, -1]
        return box_convert(centres[no_object.argsort(stable=True)], "cxcywh", "xyxy").cpu().numpy()

    def detect(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits (100, 92) and centres with sizes (100, 4), for a standardised image (1, 3, rows, columns)."""
        maps = self._backbone(image.to(self._device, self._precision))[0].float()
        places = _sine_places(*maps.shape[1:]).to(self._device)
        memory = self._linear("input_projection", maps.flatten(1).T)
        for layer in (f"encoder.layers.{n}" for n in range(_LAYERS)):
            memory = self._feed_forward(layer, self._attend(f"{layer}.self_attn", memory, places, memory, places))
        slots = self._tensors["query_position_embeddings.weight"]
        found = torch.zeros_like(slots)
        for layer in (f"decoder.layers.{n}" for n in range(_LAYERS)):
            found = self._attend(f"{layer}.self_attn", found, slots, found, slots)
            found = self._feed_forward(layer, self._attend(f"{layer}.encoder_attn", found, slots, memory, places))
        found = self._norm("decoder.layernorm", found)
        hidden = self._linear("bbox_predictor.layers.1", self._linear("bbox_predictor.layers.0", found).relu()).relu()
        return self._linear("class_labels_classifier", found), self._linear("bbox_predictor.layers.2", hidden).sigmoid()

    def _linear(self, name: str, rows: Tensor) -> Tensor:
        return functional.linear(rows, self._tensors[f"{name}.weight"].flatten(1), self._tensors[f"{name}.bias"])

    def _norm(self, name: str, rows: Tensor) -> Tensor:
        return functional.layer_norm(rows, (_WIDTH,), self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"])

    def _attend(self, name: str, rows: Tensor, row_places: Tensor, source: Tensor, source_places: Tensor) -> Tensor:
        queries, keys, values = (
            self._linear(f"{name}.{part}_proj", given).unflatten(1, (_HEADS, -1)).transpose(0, 1)[None]
            for part, given in (("q", rows + row_places), ("k", source + source_places), ("v", source))
        )
        mixed = functional.scaled_dot_product_attention(queries, keys, values)[0].transpose(0, 1).flatten(1)
        return self._norm(f"{name}_layer_norm", rows + self._linear(f"{name}.out_proj", mixed))

    def _feed_forward(self, layer: str, rows: Tensor) -> Tensor:
        change = self._linear(f"{layer}.fc2", self._linear(f"{layer}.fc1", rows).relu())
        return self._norm(f"{layer}.final_layer_norm", rows + change)


def _fold_norms(resnet: nn.Module) -> None:
    """Work each frozen normalisation into the convolution before it, which saves a quarter of the time."""
    for block in list(resnet.modules()):
        for (_, layer), (name, norm) in pairwise(list(block.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, FrozenBatchNorm2d):
                statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
                layer.weight, layer.bias = fuse_conv_bn_weights(layer.weight, None, *statistics)
                setattr(block, name, nn.Identity())


def _sine_places(rows: int, columns: int) -> Tensor:
    """(rows * columns, 256): sines and cosines of each cell's row, then of its column."""
    periods = 10_000 ** (torch.arange(_WIDTH // 4) / (_WIDTH // 4))
    cells = torch.cartesian_prod(torch.arange(1, rows + 1) / rows, torch.arange(1, columns + 1) / columns)
    angles = 2 * math.pi * cells[:, :, None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=3).flatten(1)


def load(weights: str | None, side: int | None, device: str) -> Detr:
    return Detr(find_weights(REPOSITORY, weights), side or _SIDE, choose_device(device))
