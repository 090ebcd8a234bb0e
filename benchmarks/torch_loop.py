"""The peer of an ingest: DINOv2-S over a folder in a plain torch loop, as users write it, and optionally SIFT too.

With --tune it prints the worker, thread and batch counts at which it runs fastest here.
"""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

SIDE = 336  # 576 tokens
SIFT_PIXELS, SIFT_COUNT = 576 * 576, 1000  # as in the recipe `default`
PREPARE = transforms.Compose(
    [
        transforms.Resize((SIDE, SIDE), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)


class Photos(Dataset):
    def __init__(self, files: list[Path], sift: bool) -> None:
        self.files, self.sift = files, sift

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> tuple[torch.Tensor, np.ndarray]:
        image, descriptors = Image.open(self.files[number]).convert("RGB"), np.zeros((SIFT_COUNT, 128), np.uint8)
        if self.sift:
            import cv2

            shrink = min(1, (SIFT_PIXELS / image.width / image.height) ** 0.5)
            image = image.resize((round(shrink * image.width), round(shrink * image.height)))
            _, found = cv2.SIFT.create(SIFT_COUNT).detectAndCompute(np.asarray(image.convert("L")), None)
            if found is not None:
                descriptors[: len(found)] = found[:SIFT_COUNT]
        return PREPARE(image), descriptors


def load_network(precision: torch.dtype = torch.float32) -> torch.nn.Module:
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=SIDE)
    return network.eval().to(precision)


def describe(network: torch.nn.Module, photos: Photos, workers: int, threads: int, batch: int) -> np.ndarray:
    torch.set_num_threads(threads)
    precision = next(network.parameters()).dtype
    with torch.inference_mode():
        loader = DataLoader(photos, batch, num_workers=workers)
        return torch.cat([network(images.to(precision)).float() for images, _ in loader]).numpy()


def tune(network: torch.nn.Module, photos: Photos) -> list[int]:
    """The best batch size first, then the best workers and threads for it."""
    cores = os.cpu_count() or 1
    photos.files = photos.files[: 4 * cores]

    def seconds(settings: list[int]) -> float:
        started = time.perf_counter()
        describe(network, photos, *settings)
        return time.perf_counter() - started

    describe(network, Photos(photos.files[:1], photos.sift), 0, cores, 1)
    batch = min(([0, cores, size] for size in (1, 4)), key=seconds)[2]
    shares = {(0, cores), (max(1, cores // 2), max(1, cores // 2)), (max(1, cores // 2), cores), (cores, cores)}
    return min(([*share, batch] for share in sorted(shares)), key=seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder, or one image")
    parser.add_argument("out", type=Path)
    parser.add_argument("--settings", type=json.loads, default=[0, os.cpu_count(), 1], help="[workers, threads, batch]")
    for flag in ("--sift", "--bfloat16", "--tune"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    network = load_network(torch.bfloat16 if options.bfloat16 else torch.float32)
    photos = Photos(sorted(options.photos.iterdir()) if options.photos.is_dir() else [options.photos], options.sift)
    if options.tune:
        print(json.dumps(tune(network, photos)))
    else:
        np.save(options.out, describe(network, photos, *options.settings))


if __name__ == "__main__":
    main()
