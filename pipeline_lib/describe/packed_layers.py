"""Lay a network's weights out once for oneDNN, which otherwise does so on every call. For bfloat16 on a CPU."""

import torch
from torch import Tensor, nn

from resight.pipeline_lib.describe.convnets import ConvNet


class _RectifiedConvolution(nn.Module):
    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self._geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(layer.weight, *self._geometry)
        self._bias = layer.bias

    def forward(self, maps: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(maps, self._weight, self._bias, *self._geometry, "relu", [], "")


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight), layer.bias

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")


def pack_layers(network: ConvNet) -> None:
    """In place; the network can then no longer be trained or saved. A torch without these operators is left alone."""
    if not hasattr(torch.ops.mkldnn, "_convolution_pointwise"):
        return
    layers = (layer for layer in network.features if not isinstance(layer, nn.ReLU))  # one follows each convolution
    network.features = nn.Sequential(
        *(_RectifiedConvolution(layer) if isinstance(layer, nn.Conv2d) else layer for layer in layers)
    )
    for name in ("fc6", "fc7", "fc8"):
        setattr(network, name, _Linear(getattr(network, name)))
