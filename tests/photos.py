"""Synthetic photos for tests that need files, not objects."""

import numpy as np
from PIL import Image


def write_photo(file, seed, size=(64, 48)):
    """A patchwork of colours that no other seed gives."""
    file.parent.mkdir(parents=True, exist_ok=True)
    cells = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(cells).resize(size, Image.Resampling.NEAREST).save(file)
    return file


def write_photos(folder, count, first=0):
    return [write_photo(folder / f"{seed:04}.png", seed) for seed in range(first, first + count)]
