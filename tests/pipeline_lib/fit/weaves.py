"""A small retrieval task: a class is a direction of stripes, and colour, which says nothing, is what stands out."""

from pathlib import Path

import numpy as np
from PIL import Image


def write_weaves(folder: Path, *, classes: int = 3, images: int = 6, seed: int = 0) -> Path:
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:96, :96]
    for label in range(classes):
        (folder / f"weave{label}").mkdir(parents=True)
        angle = np.pi * label / classes
        for number in range(images):
            wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) * random.uniform(0.7, 1.1) + random.uniform(0, 7))
            pixels = random.uniform(50, 205, 3) + 45 * wave[..., None]
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"weave{label}/{number}.png")
    return folder
