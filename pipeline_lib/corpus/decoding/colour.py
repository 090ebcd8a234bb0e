"""From any of Pillow's modes and any colour profile to opaque sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from resight.pipeline_lib.corpus.decoding.raster import image_of_samples

GROUND = (128, 128, 128)  # under transparency: both black and white marks show on it


def resizable(image: Image.Image) -> Image.Image:
    """The image in an 8-bit mode whose pixels can be averaged. Premultiplied alpha keeps hidden colours hidden."""
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return image_of_samples(np.asarray(image))
    if image.mode in ("RGBa", "La", "CMYK"):
        return image
    if image.has_transparency_data:
        mode = "LA" if image.mode in ("1", "L", "LA") else "RGBA"
        return (image if image.mode == mode else image.convert(mode)).convert(mode[:-1] + "a")
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An RGB image from one in a mode that `resizable` gives."""
    alpha = None
    if image.mode.endswith("a"):
        colours = image.mode[:-1]
        image = image.convert(colours + "A")
        alpha, image = image.getchannel("A"), image.convert(colours)
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform:
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, GROUND), alpha)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is broken, is for another mode, or is sRGB under any of its names."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        cube = (np.indices((16, 16, 16)).T * 17).astype(np.uint8).reshape(64, 64, 3)
        if np.abs(np.asarray(transform.apply(Image.fromarray(cube)), np.int16) - cube).max() <= 1:
            return None
    return transform
