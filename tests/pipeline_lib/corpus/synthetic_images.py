"""Small images, and ways to save and compare them."""

import io
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from resight.pipeline_lib.corpus.decode import decode

ALL = 10**9  # pixels: no reduction
FORMATS = Path(__file__).parents[4] / "shared/datasets/formats"
needs_formats = pytest.mark.skipif(not FORMATS.is_dir(), reason="the sample files of many formats are absent")


def scene(width=96, height=64, seed=0):
    """Smooth colours with no symmetry, which lossy formats keep well."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def saved(image, kind, **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    file = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_bytes(image.mode, image.size, image.tobytes()).save(file, quality=90, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


def as_tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def exif_of(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def pixels_of(data):
    return decode(data, pixels=ALL).pixels


def distance(first, second):
    """The mean difference in levels."""
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()
