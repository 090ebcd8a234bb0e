"""Run a timm vision transformer on a picture of any shape, for its class token and its grid of patch tokens."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from timm.models import VisionTransformer

from resight.pipeline_lib.describe.devices import choose_device, choose_precision
from resight.pipeline_lib.errors import UserError


@dataclass(frozen=True, slots=True)
class Tokens:
    whole: NDArray[np.float32]  # (dim,), the class token
    patches: NDArray[np.float32]  # (rows, columns, dim)


def choose_grid(height: float, width: float, tokens: int) -> tuple[int, int]:
    """Rows and columns of about `tokens` patches that keep the aspect, as far as at least two of each allow."""
    rows = min(max(round(math.sqrt(tokens * height / width)), 2), max(tokens // 2, 2))
    return rows, max(round(tokens / rows), 2)


class Transformer:
    """A loaded network. It holds no state between calls, so threads may share it."""

    def __init__(self, name: str, weights: Path, device: str) -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(self.device)
        self.model = _load(name, weights).to(self.device, self.precision).eval().requires_grad_(False)
        self.patch: int = self.model.patch_embed.patch_size[0]
        self.prefix: int = self.model.num_prefix_tokens
        self.dim: int = self.model.embed_dim
        self.mean, self.deviation = (
            255 * torch.tensor(self.model.pretrained_cfg[key], device=self.device) for key in ("mean", "std")
        )
        self._positions = lru_cache(maxsize=64)(self._embed_positions)

    def __call__(self, pixels: NDArray[np.uint8], tokens: int) -> Tokens:
        rows, columns = choose_grid(*pixels.shape[:2], tokens)
        resized = Image.fromarray(pixels).resize((columns * self.patch, rows * self.patch), Image.Resampling.BICUBIC)
        with torch.inference_mode():
            batch = (torch.from_numpy(np.array(resized)).to(self.device) - self.mean) / self.deviation
            output = self._forward(batch.to(self.precision).permute(2, 0, 1)[None])[0].float().cpu().numpy()
        patches = output[self.prefix :]
        return Tokens(output[0] if self.prefix else patches.mean(axis=0), patches.reshape(rows, columns, -1))

    def _forward(self, batch: torch.Tensor) -> torch.Tensor:
        model = self.model
        if type(model) is not VisionTransformer:  # such as those with rotary positions
            return model.forward_features(batch)
        patches = model.patch_embed(batch)
        sequence = self._positions(*patches.shape[1:3]).clone()
        sequence[:, self.prefix :] += patches.flatten(1, 2)
        return model.norm(model.blocks(model.norm_pre(sequence)))

    def _embed_positions(self, rows: int, columns: int) -> torch.Tensor:
        """The prefix tokens and position embeddings of a grid, which timm would resample for every picture."""
        return self.model._pos_embed(torch.zeros(1, rows, columns, self.dim, device=self.device, dtype=self.precision))


def _load(name: str, weights: Path) -> torch.nn.Module:
    try:
        model = timm.create_model(
            name.removeprefix("timm/"),
            pretrained=True,
            pretrained_cfg_overlay={"file": str(weights)},
            num_classes=0,
            dynamic_img_size=True,
        )
    except Exception as error:  # timm, torch and safetensors each have their own for a model or file that does not fit
        raise UserError(
            f"{name} cannot be loaded from {weights} as a timm vision transformer ({type(error).__name__}); name one "
            "such as timm/vit_base_patch14_dinov2.lvd142m, with its own weights."
        ) from error
    return model
