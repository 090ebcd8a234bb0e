"""Time the decoder on a 12-megapixel photo beside plain Pillow, and on a 560-megapixel panorama.

    python benchmarks/decoding.py [--panorama]

Times are processor time. Each panorama is decoded in a process of its own, under the cap on memory that ingest sets.
"""

import argparse
import io
import math
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from resight.pipeline_lib.corpus.decode import decode, load_picture
from resight.pipeline_lib.corpus.formats import MAX_DECODE_MEMORY

PIXELS = 640 * 480
PANORAMA = 40_000, 14_000
PANORAMA_FILES: dict[str, dict[str, Any]] = {
    "baseline.jpg": {"quality": 90},
    "progressive.jpg": {"quality": 90, "progressive": True, "subsampling": 0},
    "panorama.png": {"compress_level": 1},
    "uncompressed.tif": {},
    "deflate.tif": {"compression": "tiff_adobe_deflate"},
}


def photo(width: int, height: int) -> Image.Image:
    """A real photo, enlarged, with a sensor's noise so that it compresses as one of this size would."""
    from skimage.data import coffee

    pixels = np.asarray(Image.fromarray(coffee()).resize((width, height)), np.int16)
    noise = np.random.default_rng(0).integers(-6, 7, (height, width, 1), np.int16)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def plain_pillow(data: bytes) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    scale = math.sqrt(PIXELS / (image.width * image.height))
    return image.resize((round(image.width * scale), round(image.height * scale)))


def seconds(call: Callable[..., object], *args: object, **options: object) -> float:
    start = time.process_time()
    call(*args, **options)
    return time.process_time() - start


def time_photo() -> None:
    file = io.BytesIO()
    photo(4000, 3000).save(file, "JPEG", quality=92)
    data = file.getvalue()
    runs = [(seconds(decode, data, pixels=PIXELS), seconds(plain_pillow, data)) for _ in range(15)]
    ours, plain = (1000 * statistics.median(times) for times in zip(*runs, strict=True))
    print(f"12-megapixel JPEG, {len(data) / 1e6:.1f} MB: {ours:.0f} ms; plain Pillow {plain:.0f} ms", flush=True)


def write_panorama(file: Path) -> None:
    strip, panorama = photo(PANORAMA[0], 500), Image.new("RGB", PANORAMA)
    for top in range(0, panorama.height, strip.height):
        panorama.paste(strip, (0, top))
    panorama.save(file, **PANORAMA_FILES[file.name])


def time_panorama(file: Path) -> None:
    is_linux = sys.platform == "linux"
    if is_linux:
        resource.setrlimit(resource.RLIMIT_AS, (MAX_DECODE_MEMORY, MAX_DECODE_MEMORY))
    took = seconds(load_picture, file, pixels=PIXELS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1024 if is_linux else 1)
    print(f"{file.name}, {file.stat().st_size / 1e6:.0f} MB: {took:.1f} s, peak {peak / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--panorama", action="store_true", help="time the panoramas instead, which takes minutes")
    if not parser.parse_args().panorama:
        time_photo()
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in PANORAMA_FILES:
            with tempfile.TemporaryDirectory() as folder:
                for step in (write_panorama, time_panorama):
                    pool.submit(step, Path(folder, name)).result()


if __name__ == "__main__":
    main()
