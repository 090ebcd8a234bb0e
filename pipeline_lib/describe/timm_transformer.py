"""Run any timm vision transformer with torch, on a CPU or on GPUs."""

import copy
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray

from resight.pipeline_lib.describe.batcher import Batcher
from resight.pipeline_lib.describe.devices import choose_devices, choose_precision
from resight.pipeline_lib.describe.taps import tapped_blocks
from resight.pipeline_lib.errors import UserError

_BATCH = 32
_STREAMS = 2  # on each GPU: one batch is copied while another is computed
_TAPPED = threading.local()  # what the hooks have seen of this thread's batch


class TimmTransformer:
    """Threads may share it. On a CPU each runs its own image; for GPUs their images are gathered into batches."""

    def __init__(self, name: str, weights: Path, device: str) -> None:
        devices = choose_devices(device)
        model = load_transformer(name, weights).eval().requires_grad_(False)
        try:
            self.patch: int = model.patch_embed.patch_size[0]
            self.prefix: int = model.num_prefix_tokens
            self.dim: int = model.embed_dim
            for number in tapped_blocks(len(model.blocks)):
                model.blocks[number].norm1.register_forward_hook(lambda _, __, tokens: _TAPPED.tokens.append(tokens))
        except AttributeError:
            raise UserError(
                f"{name} is not a plain vision transformer; name one such as timm/vit_base_patch14_dinov2.lvd142m."
            ) from None
        copies = [copy.deepcopy(model).to(each, choose_precision(each)) for each in devices]
        if devices[0].type == "cuda":
            runners = [
                partial(_run, m, torch.cuda.Stream(d)) for m, d in [*zip(copies, devices, strict=True)] * _STREAMS
            ]
        else:
            runners = [partial(_run, copies[0], None)]
        self._runner = runners[0]
        self._batcher = None if devices[0].type == "cpu" else Batcher(runners, _BATCH, torch.OutOfMemoryError)

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(prefix + patches, 3, dim): the tokens at both taps and at the end, of an image of whole patches."""
        return self._batcher(pixels) if self._batcher else self._runner([pixels])[0]


def _run(model: Any, stream: torch.cuda.Stream | None, images: list[NDArray[np.uint8]]) -> list[NDArray[np.float32]]:
    like = next(model.parameters())
    batch = torch.empty((len(images), *images[0].shape), dtype=torch.uint8, pin_memory=stream is not None)
    np.stack(images, out=batch.numpy())
    with torch.inference_mode(), ExitStack() as stack:
        if stream is not None:  # half precision for the products, float32 for the sums between the layers
            stack.enter_context(torch.cuda.stream(stream))
            stack.enter_context(torch.autocast("cuda", torch.float16))
        mean, deviation = (255 * torch.tensor(model.pretrained_cfg[key], device=like.device) for key in ("mean", "std"))
        values = (batch.to(like.device, non_blocking=stream is not None) - mean) / deviation
        _TAPPED.tokens = []
        last = model.forward_features(values.to(like.dtype).permute(0, 3, 1, 2))
        return list(torch.stack([tokens.float() for tokens in (*_TAPPED.tokens, last)], dim=2).cpu().numpy())


def load_transformer(name: str, weights: Path) -> Any:
    try:
        return timm.create_model(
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
