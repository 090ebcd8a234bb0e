"""The integer network against timm's, and the batching that GPUs get."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from resight import UserError
from resight.pipeline_lib.describe import timm_transformer
from resight.pipeline_lib.describe.batcher import Batcher
from resight.pipeline_lib.describe.integer import layers
from resight.pipeline_lib.describe.integer.dinov2 import Dinov2
from resight.pipeline_lib.describe.timm_transformer import TimmTransformer
from resight.pipeline_lib.describe.token_recipe import DINOV2_SMALL
from resight.pipeline_lib.describe.transformer import Transformer
from resight.pipeline_lib.describe.weights import find_weights


@pytest.fixture(scope="module")
def integer():
    return Dinov2.load(DINOV2_SMALL, find_weights(DINOV2_SMALL))


@pytest.fixture(scope="module")
def reference():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm_transformer, "choose_precision", lambda device: torch.float32)
        return TimmTransformer(DINOV2_SMALL, find_weights(DINOV2_SMALL), "cpu")


def photo(rows, columns):
    return np.asarray(Image.fromarray(data.astronaut()).resize((14 * columns, 14 * rows)))


def distances(ours, theirs):
    return np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)


@pytest.mark.parametrize("pixels", [photo(21, 28), photo(2, 2), photo(3, 41), photo(7, 9), 0 * photo(8, 8)])
def test_integer_network_gives_timms_tokens(integer, reference, pixels):
    apart = distances(integer(pixels), reference(pixels))
    assert np.median(apart, axis=0).max() < 0.005
    assert apart.max() < 0.1  # the few tokens that the network turns into registers are on a knife's edge


def test_threads_get_the_same_tokens(integer):
    pictures = [photo(5, 5), photo(4, 7)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(integer, pictures), map(integer, pictures)))


@given(st.integers(0, 2**32), st.integers(1, 90), st.integers(1, 800), st.sampled_from(["normal", "equal", "spiky"]))
def test_products_neither_overflow_nor_lose_to_outliers(seed, count, pairs, kind):
    rng, depth = np.random.default_rng(seed), 2 * pairs
    draw = {"normal": rng.standard_normal, "equal": np.ones, "spiky": rng.standard_cauchy}[kind]
    left, weights = layers.padded_rows(count, depth), draw((128, depth)).astype(np.float32)
    left[:count] = draw((count, depth))
    ones, out = np.ones(depth, np.float32), layers.padded_rows(count, 128)
    right = layers.linear(weights, np.zeros(128, np.float32), ones, 0 * ones, np.ones(128, np.float32))
    layers.project(left, right, out)
    lengths = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(weights, axis=1))
    assert (np.abs(out - left.astype(float) @ weights.T) <= 1.3e-3 * lengths + 1e-12).all()


def test_weights_of_another_shape_are_refused(tmp_path):
    with pytest.raises(UserError, match="cannot be loaded"):
        Transformer("timm/vit_base_patch14_dinov2.lvd142m", find_weights(DINOV2_SMALL), "cpu")


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(UserError, match="no device 'cuda:99'"):
        Transformer(DINOV2_SMALL, find_weights(DINOV2_SMALL), "cuda:99")


def test_an_images_tokens_do_not_depend_on_its_batch(reference):
    alone, neighbour = photo(4, 5), 255 - photo(4, 5)
    assert distances(reference._runner([neighbour, alone])[1], reference(alone)).max() < 1e-4


def test_batcher_gathers_by_shape_and_halves_what_does_not_fit():
    items = [np.full(1 + number % 2, number) for number in range(24)]
    sizes, all_waiting = [], threading.Event()

    def runner(batch):
        all_waiting.wait()
        sizes.append(len(batch))
        if len(batch) > 3:
            raise MemoryError
        return -np.stack(batch)

    batcher = Batcher([runner], 8, MemoryError)
    with ThreadPoolExecutor(len(items)) as pool:
        results = pool.map(batcher, items)
        while len(batcher._waiting) < 16:
            all_waiting.wait(0.01)
        all_waiting.set()
        assert [result.tolist() for result in results] == [(-item).tolist() for item in items]
    assert max(sizes) > 3 >= sizes[-1]
    assert len(sizes) < len(items)


def test_batcher_passes_on_an_error_that_a_smaller_batch_cannot_mend():
    def runner(batch):
        raise MemoryError("even one")

    with pytest.raises(MemoryError, match="even one"):
        Batcher([runner], 8, MemoryError)(np.zeros(1))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_gives_the_cpus_tokens(integer):
    network, pictures = TimmTransformer(DINOV2_SMALL, find_weights(DINOV2_SMALL), "cuda"), [photo(21, 28), photo(7, 9)]
    with ThreadPoolExecutor(8) as pool:
        for pixels, tokens in zip(pictures * 8, pool.map(network, pictures * 8), strict=True):
            assert np.median(distances(tokens, integer(pixels))) < 0.02
