"""Time the decoder on a 12-megapixel photo in each format beside plain Pillow, or on 560-megapixel panoramas.

    python benchmarks/decoding.py [--panoramas FOLDER]

Times are processor time. Each panorama is decoded in a process of its own, under the cap on memory that ingest sets.
"""

import argparse
import io
import math
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from resight.pipeline_lib.corpus.decode import decode, load_picture
from resight.pipeline_lib.corpus.formats import MAX_DECODE_MEMORY

PIXELS = 576 * 576
PHOTO_FILES: dict[str, dict[str, Any]] = {
    "JPEG": {"format": "JPEG", "quality": 92},
    "progressive JPEG": {"format": "JPEG", "quality": 92, "progressive": True},
    "JPEG 2000": {"format": "JPEG2000", "quality_layers": [10], "irreversible": True},
    "PNG": {"format": "PNG", "compress_level": 3},
    "WebP": {"format": "WEBP", "quality": 85, "method": 0},
    "AVIF": {"format": "AVIF", "speed": 10},
    "TIFF": {"format": "TIFF"},
}
PANORAMA = 40_000, 14_000
PANORAMA_FILES: dict[str, dict[str, Any]] = {
    "baseline.jpg": {"quality": 90},
    "progressive.jpg": {"quality": 90, "progressive": True, "subsampling": 0},
    "panorama.png": {"compress_level": 1},
    "uncompressed.tif": {},
    "lzw.tif": {"compression": "tiff_lzw"},
}


def photo(width: int, height: int) -> Image.Image:
    """A real photo, enlarged, with a sensor's noise so that it compresses as one of this size would."""
    from skimage.data import coffee

    pixels = np.asarray(Image.fromarray(coffee()).resize((width, height)), np.int16)
    noise = np.random.default_rng(0).integers(-6, 7, (height, width, 1), np.int16)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def target_size(image: Image.Image) -> tuple[int, int]:
    scale = math.sqrt(PIXELS / (image.width * image.height))
    return round(image.width * scale), round(image.height * scale)


def pillow_resize(data: bytes) -> None:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    image.resize(target_size(image))


def pillow_thumbnail(data: bytes) -> None:
    image = Image.open(io.BytesIO(data))
    image.thumbnail(target_size(image))
    ImageOps.exif_transpose(image).convert("RGB")


def seconds(call: Callable[..., object], *args: object, **options: object) -> float:
    start = time.process_time()
    call(*args, **options)
    return time.process_time() - start


def time_photos() -> None:
    image = photo(4000, 3000)
    print("| format | MB | resight, ms | Pillow `resize`, ms | Pillow `thumbnail`, ms |\n|---|---|---|---|---|")
    for name, options in PHOTO_FILES.items():
        image.save(file := io.BytesIO(), **options)
        data = file.getvalue()
        runs = [
            (seconds(decode, data, pixels=PIXELS), seconds(pillow_resize, data), seconds(pillow_thumbnail, data))
            for _ in range(5)
        ]
        medians = " | ".join(f"{1000 * statistics.median(times):.0f}" for times in zip(*runs, strict=True))
        print(f"| {name} | {len(data) / 1e6:.1f} | {medians} |", flush=True)


def write_panorama(file: Path) -> None:
    if file.exists():
        return
    strip, panorama = photo(PANORAMA[0], 500), Image.new("RGB", PANORAMA)
    for top in range(0, panorama.height, strip.height):
        panorama.paste(strip, (0, top))
    panorama.save(unfinished := file.with_name(f".{file.name}"), **PANORAMA_FILES[file.name])
    unfinished.rename(file)


def time_panorama(file: Path) -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_DECODE_MEMORY, MAX_DECODE_MEMORY))
    took = seconds(load_picture, file, pixels=PIXELS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1024 if sys.platform == "linux" else 1)
    print(f"| {file.name} | {file.stat().st_size / 1e6:.0f} | {took:.1f} | {peak / 1e9:.2f} |", flush=True)


def time_panoramas(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print("| file | MB | seconds | peak memory, GB |\n|---|---|---|---|", flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in PANORAMA_FILES:
            for step in (write_panorama, time_panorama):
                pool.submit(step, folder / name).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--panoramas", type=Path, metavar="FOLDER", help="time panoramas, kept here (5 GB)")
    if folder := parser.parse_args().panoramas:
        time_panoramas(folder)
    else:
        time_photos()


if __name__ == "__main__":
    main()
