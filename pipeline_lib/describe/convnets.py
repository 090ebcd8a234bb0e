"""VGG-16 and AlexNet, with the convolutions apart from the fully connected layers so that regions can share them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision import models

from resight.pipeline_lib.describe.checkpoints import expecting_weights, find_torchvision_weights, read_tensors
from resight.pipeline_lib.describe.crop_recipe import Layer, Network
from resight.pipeline_lib.describe.weights import find_weights


@dataclass(frozen=True, slots=True)
class _Architecture:
    build: Callable[[], nn.Module]
    find: Callable[[str | None], Path]
    cells: int  # a side of the last convolution's map, for one crop
    published_names: dict[str, str]  # what torchvision and timm call the fully connected layers


_ARCHITECTURES: dict[Network, _Architecture] = {
    "vgg16": _Architecture(
        lambda: models.vgg16(init_weights=False),
        lambda named: find_weights("timm/vgg16.tv_in1k", named),
        cells=14,
        published_names={"classifier.0": "fc6", "classifier.3": "fc7", "classifier.6": "fc8"}
        | {"pre_logits.fc1": "fc6", "pre_logits.fc2": "fc7", "head.fc": "fc8"},
    ),
    "alexnet": _Architecture(
        models.alexnet,
        lambda named: find_torchvision_weights(models.AlexNet_Weights.IMAGENET1K_V1.url, named, "weights"),
        cells=13,
        published_names={"classifier.1": "fc6", "classifier.4": "fc7", "classifier.6": "fc8"},
    ),
}


class ConvNet(nn.Module):
    """Its `state_dict`, made contiguous and saved as safetensors, is a file that a recipe's `weights` can name.

    Each layer is as wide as its weights, so `fc8` may have any number of classes.
    """

    def __init__(self, network: Network, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        architecture = _ARCHITECTURES[network]
        with torch.device("meta"):
            *convolutions, pool = architecture.build().get_submodule("features").children()
            self.features = nn.Sequential(*convolutions)
            self.fc6, self.fc7, self.fc8 = (nn.Linear(1, 1) for _ in range(3))
        self.pool = pool
        self.dropout = nn.Dropout()
        self.cells = architecture.cells

        stems = {key.rpartition(".")[0] for key in tensors}
        stem_of = {architecture.published_names.get(stem, stem): stem for stem in stems}
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                weight, bias = tensors[f"{stem_of[name]}.weight"], tensors[f"{stem_of[name]}.bias"]
                if isinstance(layer, nn.Linear):
                    weight = weight.flatten(1)  # timm keeps fc6 and fc7 as convolutions
                    layer.out_features, layer.in_features = weight.shape
                elif weight.shape[2:] != layer.kernel_size:
                    raise ValueError(f"{name} has kernels of another size")
                else:
                    layer.out_channels, layer.in_channels = weight.shape[:2]
                layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)

    def condense(self, maps: Tensor) -> Tensor:
        """The last pooling: maps (n, channels, cells, cells) to the rows that fc6 takes."""
        return self.pool(maps.contiguous(memory_format=torch.channels_last)).flatten(1)

    def connect(self, rows: Tensor, layer: Layer = "fc8") -> Tensor:
        """The fully connected layers as far as `layer`: fc6 and fc7 rectified, fc8 before any softmax."""
        activations = self.fc6(rows).relu()
        if layer != "fc6":
            activations = self.fc7(self.dropout(activations)).relu()
        return self.fc8(self.dropout(activations)) if layer == "fc8" else activations

    def forward(self, crops: Tensor, layer: Layer = "fc8") -> Tensor:
        """Activations of standardised crops (n, 3, 224, 224)."""
        return self.connect(self.condense(self.features(crops)), layer)


def find_convnet_weights(network: Network, named: str | None) -> Path:
    return _ARCHITECTURES[network].find(named)


def load_convnet(network: Network, file: Path) -> ConvNet:
    """On the CPU, in the file's precision and in evaluation mode. Reads timm's, torchvision's and our names."""
    with expecting_weights(file, network):
        return ConvNet(network, read_tensors(file)).eval()
