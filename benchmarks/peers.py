"""The two usual ways to find an object, as rankings for `resight evaluate SET --rankings FILE`.

    python -m benchmarks.peers whole-image|keypoint SET FILE.csv

whole-image: the cosine of DINOv2-S class tokens, with the image or the query's box resized to 224 x 224.
keypoint: 1,000 RootSIFT keypoints, the ratio test at 0.85, and RANSAC's affine inliers at 8 pixels, for every image.
"""

import argparse
import csv
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.pipeline_lib.describe.token_recipe import DINOV2_SMALL
from resight.pipeline_lib.describe.token_regions import unit
from resight.pipeline_lib.describe.transformer import Transformer
from resight.pipeline_lib.describe.weights import find_weights
from resight.pipeline_lib.evaluate.readers import read_dataset
from resight.pipeline_lib.records import Box


class RootSift(NamedTuple):
    places: NDArray[np.float32]  # (n, 2)
    descriptors: NDArray[np.float32]  # (n, 128)


def opened(file: Path, box: Box | None = None) -> Image.Image:
    with Image.open(file) as image:
        return image.convert("RGB").crop(box)


@cache
def _network() -> Transformer:
    return Transformer(DINOV2_SMALL, find_weights(DINOV2_SMALL), "cpu")


def class_token(image: Image.Image) -> NDArray[np.float32]:
    return unit(_network()(np.asarray(image.resize((224, 224), Image.Resampling.BICUBIC)), 16 * 16).whole)


def root_sift(image: Image.Image) -> RootSift:
    points, found = cv2.SIFT.create(1000).detectAndCompute(np.asarray(image.convert("L")), None)
    if found is None:
        found = np.empty((0, 128), np.float32)
    roots = np.sqrt(found / np.maximum(found.sum(axis=1, keepdims=True), 1e-7))
    return RootSift(np.array([point.pt for point in points], np.float32).reshape(-1, 2), roots)


def count_inliers(ours: RootSift, theirs: RootSift) -> int:
    """Matches by one matrix product, which is faster than OpenCV's matcher and finds the same neighbours."""
    if min(len(ours.places), len(theirs.places)) < 3:
        return 0
    cosines, rows = ours.descriptors @ theirs.descriptors.T, np.arange(len(ours.places))
    partners = cosines.argmax(axis=1)
    best = cosines[rows, partners]
    cosines[rows, partners] = -1
    clear = np.flatnonzero(1 - best < 0.85**2 * (1 - cosines.max(axis=1)))
    clear = clear[np.argsort(-best[clear])]
    clear = clear[np.unique(partners[clear], return_index=True)[1]]  # one to one, or a map onto one point would win
    if len(clear) < 3:
        return 0
    _, inliers = cv2.estimateAffine2D(ours.places[clear], theirs.places[partners[clear]], ransacReprojThreshold=8)
    return 0 if inliers is None else int(inliers.sum())


PEERS: dict[str, Any] = {"whole-image": (class_token, np.dot), "keypoint": (root_sift, count_inliers)}


def write_rankings(peer: str, folder: Path, file: Path) -> None:
    (describe, score), dataset = PEERS[peer], read_dataset(str(folder))
    images = {name: describe(opened(dataset.path(name))) for name in dataset.images}
    rows: list[tuple[Any, ...]] = [("query", "rank", "image", "score")]
    for number, topic in enumerate(dataset.topics):
        is_known = topic.box is None and topic.image in images
        query = images[topic.image] if is_known else describe(opened(dataset.path(topic.image), topic.box))
        scores = {name: float(score(query, image)) for name, image in images.items()}
        order = np.random.default_rng(number).permutation(dataset.images)  # file names must not settle ties
        rows += [
            (number, rank, name, scores[name])
            for rank, name in enumerate(sorted(order, key=lambda name: -scores[name]), 1)
        ]
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", type=Path)
    write_rankings(**vars(parser.parse_args()))
