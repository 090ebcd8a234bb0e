"""Networks of the real shape but narrow, with seeded random weights, and pictures to show them."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image

_KERNELS = {
    "vgg16": dict.fromkeys((0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28), 3),
    "alexnet": {0: 11, 3: 5, 6: 3, 8: 3, 10: 3},
}
_POOLED_CELLS = {"vgg16": 7 * 7, "alexnet": 6 * 6}
CHANNELS, HIDDEN, CLASSES = 8, 48, 20


def tiny_tensors(network: str = "vgg16", seed: int = 0) -> dict[str, torch.Tensor]:
    shapes = {f"features.{n}": (CHANNELS, CHANNELS if n else 3, k, k) for n, k in _KERNELS[network].items()}
    shapes |= {"fc6": (HIDDEN, CHANNELS * _POOLED_CELLS[network]), "fc7": (HIDDEN, HIDDEN), "fc8": (CLASSES, HIDDEN)}
    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = torch.nn.init.kaiming_normal_(torch.empty(shape), generator=generator)
        tensors[f"{name}.bias"] = torch.zeros(shape[0])
    return tensors


def write_tiny_convnet(file: Path, network: str = "vgg16", seed: int = 0) -> Path:
    safetensors.torch.save_file(tiny_tensors(network, seed), file)
    return file


def blotches(seed: int, rows: int = 96, columns: int = 128) -> np.ndarray:
    """A picture of random flat patches of colour."""
    cells = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return np.array(Image.fromarray(cells).resize((columns, rows), Image.Resampling.NEAREST))
