"""Find a network's weights: in a file the user names, in the local cache, or on the Hugging Face hub."""

import hashlib
from pathlib import Path

import xxhash

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.settings import read_settings


def find_weights(repository: str, named: str | None = None) -> Path:
    """The weights file of a hub repository such as `timm/vgg16.tv_in1k`. Calls out only if it is not here."""
    if named is not None:
        if not Path(named).is_file():
            raise UserError(f"The recipe's weights file {named} does not exist; put it back, or correct the recipe.")
        return Path(named)
    name = f"{repository.rpartition('/')[2]}.safetensors"
    folder = read_settings().weights
    if folder is not None and (folder / name).is_file():
        return folder / name

    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub passes on the exceptions of whichever HTTP client it has
        raise UserError(
            f"The weights of {repository} cannot be fetched ({type(error).__name__}); save the model.safetensors of "
            f"https://huggingface.co/{repository} as {name} in a folder, and set RESIGHT_WEIGHTS to that folder."
        ) from error


def fingerprint_weights(*files: Path) -> str:
    digest = xxhash.xxh3_128()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)  # type: ignore[arg-type, return-value]
    return digest.hexdigest()
