"""Load a DINOv2 network from timm's safetensors file, and run it."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError, safe_open

from resight.pipeline_lib.describe.integer.layers import (
    EPSILON,
    HEAD,
    attend,
    feed_forward,
    linear,
    padded_rows,
    project,
)
from resight.pipeline_lib.describe.integer.products import Factor
from resight.pipeline_lib.describe.taps import tapped_blocks

_NAME = re.compile(r"(?:timm/)?vit_(small|base|large)_patch14_dinov2(?:\.lvd142m)?")
_SIZES = {"small": (384, 12), "base": (768, 12), "large": (1024, 24)}  # values a token, and blocks
_MEAN, _DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_GRID = 37  # the position embeddings' rows and columns


class Dinov2:
    """It holds no state between calls, so threads may share it."""

    patch, prefix = 14, 1

    @classmethod
    def load(cls, name: str, weights: Path) -> "Dinov2 | None":
        """None for another network, or for weights in another form."""
        match = _NAME.fullmatch(name)
        try:
            return cls(weights, *_SIZES[match[1]]) if match else None
        except (SafetensorError, ValueError, TypeError):
            return None

    def __init__(self, weights: Path, dim: int, depth: int) -> None:
        with safe_open(weights, "numpy") as file:

            def read(name: str, *shape: int) -> NDArray[np.float32]:
                return file.get_tensor(name).astype(np.float32, copy=False).reshape(shape)

            def layer(name: str, inputs: int, outputs: int, norm: str = "", after: NDArray | None = None) -> Factor:
                gain = read(f"{norm}.weight", inputs) if norm else np.ones(inputs, np.float32)
                shift = read(f"{norm}.bias", inputs) if norm else np.zeros(inputs, np.float32)
                after = np.ones(outputs, np.float32) if after is None else after
                return linear(
                    read(f"{name}.weight", outputs, inputs), read(f"{name}.bias", outputs), gain, shift, after
                )

            query_scale = np.repeat(np.array([HEAD**-0.5, 1, 1], np.float32), dim)
            self._embedding = layer("patch_embed.proj", 3 * self.patch**2, dim)
            self._blocks = [
                (
                    layer(f"{block}.attn.qkv", dim, 3 * dim, f"{block}.norm1", query_scale),
                    layer(f"{block}.attn.proj", dim, dim, after=read(f"{block}.ls1.gamma", dim)),
                    layer(f"{block}.mlp.fc1", dim, 4 * dim, f"{block}.norm2"),
                    layer(f"{block}.mlp.fc2", 4 * dim, dim, after=read(f"{block}.ls2.gamma", dim)),
                )
                for block in (f"blocks.{number}" for number in range(depth))
            ]
            self._taps = tapped_blocks(depth)
            norms = [*(f"blocks.{number}.norm1" for number in self._taps), "norm"]
            self._gains, self._shifts = (
                np.stack([read(f"{n}.{part}", dim) for n in norms]) for part in ("weight", "bias")
            )
            positions = read("pos_embed", 1 + _GRID**2, dim)
            self._first, self._grid = positions[0] + read("cls_token", dim), positions[1:].reshape(_GRID, _GRID, dim)
        self.dim = dim
        self._positions = lru_cache(maxsize=32)(self._resample_positions)

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(1 + patches, 3, dim): the tokens at both taps and at the end, of an image of whole patches."""
        patch, (rows, columns) = self.patch, (side // self.patch for side in pixels.shape[:2])
        count = 1 + rows * columns
        patches, tokens = padded_rows(count, 3 * patch**2), padded_rows(count, self.dim)
        cells = patches[1:count].reshape(rows, columns, 3, patch**2)
        cells[:] = pixels.reshape(rows, patch, columns, patch, 3).transpose(0, 2, 4, 1, 3).reshape(cells.shape)
        cells -= _MEAN[:, None]
        cells /= _DEVIATION[:, None]
        project(patches, self._embedding, tokens)
        tokens[0] = self._first
        tokens[1:count] += self._positions(rows, columns)
        taps = np.empty((count, *self._gains.shape), np.float32)
        for number, (mix, out, up, down) in enumerate(self._blocks):
            if number in self._taps:
                taps[:, self._taps.index(number)] = tokens[:count]
            attend(tokens, count, mix, out)
            feed_forward(tokens, up, down)
        taps[:, -1] = tokens[:count]
        taps -= taps.mean(axis=2, keepdims=True)
        taps /= np.sqrt(np.einsum("ntd,ntd->nt", taps, taps) / self.dim + EPSILON)[..., None]
        taps *= self._gains
        taps += self._shifts
        return taps

    def _resample_positions(self, rows: int, columns: int) -> NDArray[np.float32]:
        """As timm does it: bicubic with antialiasing, which is Pillow's filter."""
        identity = Image.fromarray(np.eye(_GRID, dtype=np.float32))
        down, across = (np.asarray(identity.resize((_GRID, n), Image.Resampling.BICUBIC)) for n in (rows, columns))
        resampled = np.einsum("cx,rxd->rcd", across, np.einsum("ry,yxd->rxd", down, self._grid))
        return resampled.reshape(rows * columns, self.dim)
