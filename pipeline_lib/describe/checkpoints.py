"""Find torchvision's published weights, and read a weights file without running code from it."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch

from resight.pipeline_lib.describe.weights import find_weights
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.settings import read_settings


def find_torchvision_weights(url: str, named: str | None, field: str) -> Path:
    """The file that the recipe's `field` names, or else the one at `url`, fetched if it is not on this machine."""
    name = url.rpartition("/")[2]
    if named is not None:
        return find_weights(name, named)
    folder = read_settings().weights
    if folder is not None and (folder / name).is_file():
        return folder / name
    cached = Path(torch.hub.get_dir(), "checkpoints", name)
    if not cached.is_file():
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            checksum = cached.stem.rpartition("-")[2]
            torch.hub.download_url_to_file(url, str(cached), hash_prefix=checksum, progress=False)
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"{url} cannot be fetched ({type(error).__name__}); save it in a folder and set RESIGHT_WEIGHTS to "
                f"that folder, or name the file as `{field}` in a recipe file."
            ) from error
    return cached


def read_tensors(file: Path) -> dict[str, torch.Tensor]:
    """A PyTorch state dict if the name ends in .pth or .pt, otherwise safetensors."""
    if file.suffix in (".pth", ".pt"):
        return dict(torch.load(file, map_location="cpu", weights_only=True))
    return safetensors.torch.load_file(file)


@contextmanager
def expecting_weights(file: Path, model: str) -> Iterator[None]:
    """Report a failure to build `model` from `file` as the wrong choice of file that it is."""
    try:
        yield
    except (
        safetensors.SafetensorError,
        pickle.UnpicklingError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise UserError(
            f"{file} does not hold weights for {model}; name that network's .safetensors or .pth state dict."
        ) from error
