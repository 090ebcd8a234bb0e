"""Fit the statistics that the token recipes ship with, to unlabelled photos.

    python benchmarks/fit_statistics.py FOLDER... [--out FILE]

They belong to the index format: an index that was made with other statistics is refused.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.corpus.decode import load_picture
from resight.pipeline_lib.describe.keypoints import find_keypoints
from resight.pipeline_lib.describe.token_recipe import DINOV2_SMALL
from resight.pipeline_lib.describe.token_regions import unit
from resight.pipeline_lib.describe.token_statistics import DIM, FILE, WORD_DIM, WORDS, join_layers, rotation
from resight.pipeline_lib.describe.transformer import Transformer
from resight.pipeline_lib.describe.weights import find_weights

IMAGES = 50  # from each folder
SAMPLES = 150  # patches, and keypoints, from each image


def whitening(samples: NDArray[np.float32], dim: int, power: float) -> tuple[NDArray, NDArray]:
    """The mean, and the leading principal axes, each divided by its variance to this power."""
    mean = samples.mean(axis=0)
    centred = samples - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(samples))
    return mean, (axes * np.maximum(variances, 1e-12) ** -power)[:, : -dim - 1 : -1]


def k_means(samples: NDArray[np.float32], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    centres = rng.choice(samples, count, replace=False)
    for _ in range(20):
        nearest = np.argmax(samples @ centres.T - np.square(centres).sum(axis=1) / 2, axis=1)
        centres = np.stack([samples[nearest == word].mean(axis=0) for word in range(count)])
    return centres


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=FILE)
    arguments = parser.parse_args()
    network, rng = Transformer(DINOV2_SMALL, find_weights(DINOV2_SMALL), "cpu"), np.random.default_rng(0)
    patches, descriptors = [], []
    for folder in arguments.folders:
        for file in rng.permutation(sorted(folder.glob("*.jpg")))[:IMAGES]:
            pixels = load_picture(file, pixels=576**2).pixels
            patches.append(rng.permutation(join_layers(network(pixels, 576)))[:SAMPLES])
            descriptors.append(rng.permutation(find_keypoints(pixels, 1000).descriptors)[:SAMPLES])
    keypoints = np.vstack(descriptors)
    patch_mean, patch_axes = whitening(np.vstack(patches), DIM, 0.4)
    keypoint_mean, keypoint_axes = whitening(keypoints, WORD_DIM, 0.25)
    np.savez_compressed(
        arguments.out,
        patch_mean=patch_mean,
        patch_projection=(patch_axes @ rotation(DIM, DIM)).astype(np.float16),
        keypoint_medians=np.median(keypoints, axis=0),
        keypoint_mean=keypoint_mean,
        keypoint_projection=keypoint_axes,
        words=k_means(unit((keypoints - keypoint_mean) @ keypoint_axes), WORDS, rng),
    )


if __name__ == "__main__":
    main()
