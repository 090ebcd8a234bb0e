"""`import_vectors` and `search_vectors`, as users call them."""

import multiprocessing
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask.array
import h5py
import numpy as np
import pytest

import resight
from tests.library import contents

VECTORS = np.random.default_rng(0).standard_normal((300, 20)).astype(np.float32)


@pytest.fixture
def index(tmp_path):
    resight.import_vectors(VECTORS, tmp_path / "index", shard_size=128)
    return resight.open(tmp_path / "index")


def test_ids_go_on_counting_and_an_open_index_sees_them(index):
    assert index.search_vectors(-VECTORS[7], 1)[1] != 307
    assert resight.import_vectors(-VECTORS, index.path) == range(300, 600)
    scores, ids = index.search_vectors(-VECTORS[7], 1)
    assert (ids.tolist(), ids.dtype, scores.dtype) == ([[307]], np.int64, np.float32)
    assert len(list(index.path.glob("shards/*"))) == 5


@pytest.mark.parametrize(
    "given",
    [
        lambda: VECTORS.tolist(),
        lambda: np.asfortranarray(VECTORS, np.float64) * 1e200,
        lambda: VECTORS.astype(np.float64) * 1e-200,
        lambda: VECTORS.astype(np.float16),
        lambda: VECTORS.astype(">f4"),
        lambda: (1000 * VECTORS).astype(np.int32),
        lambda: np.broadcast_to(VECTORS, VECTORS.shape),
    ],
)
def test_vectors_may_come_in_any_numeric_form(index, tmp_path, given):
    resight.import_vectors(given(), tmp_path / "other")
    for searched in (index, resight.open(tmp_path / "other")):
        assert searched.search_vectors(given(), 1)[1][:, 0].tolist() == list(range(300))


def test_an_hdf5_data_set_and_empty_pieces_can_be_imported(tmp_path):
    with h5py.File(tmp_path / "vectors.h5", "w") as file:
        assert resight.import_vectors(file.create_dataset("v", data=VECTORS), tmp_path / "index") == range(300)
    assert resight.import_vectors([VECTORS[:0], VECTORS[0]], tmp_path / "index") == range(300, 301)


def test_no_queries_give_no_rows(index):
    assert [each.shape for each in index.search_vectors(VECTORS[:0], 3)] == [(0, 3), (0, 3)]


def spoiled(value):
    vectors = VECTORS.copy()
    vectors[200] = 0 if value == 0 else np.r_[value, vectors[200, 1:]]
    return vectors


MISTAKES = [
    (spoiled(0), "Row 200 .* zeros"),
    (spoiled(np.nan), "Row 200 .* NaN"),
    (spoiled(-np.inf), "Row 200 .* infinity"),
    (VECTORS[:, :19], "19 values each, but the index takes 20"),
    (VECTORS.reshape(2, 150, 20), "shape"),
    (VECTORS.astype(complex), "complex"),
    ("vectors.npy", "pass numbers"),
    (None, "pass numbers"),
]


@pytest.mark.parametrize(("vectors", "words"), MISTAKES)
def test_bad_vectors_are_refused_and_change_nothing(index, vectors, words):
    before = contents(index.path)
    with pytest.raises(resight.UserError, match=words):
        resight.import_vectors(vectors, index.path, shard_size=50)
    with pytest.raises(resight.UserError, match=words):
        index.search_vectors(vectors)
    assert contents(index.path) == before


@pytest.mark.parametrize("vectors", [spoiled(0), [], iter([VECTORS, VECTORS[:, :5]])])
def test_a_refused_first_import_leaves_no_index(tmp_path, vectors):
    with pytest.raises(resight.UserError):
        resight.import_vectors(vectors, tmp_path / "new" / "index", shard_size=50)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("k", [0, -1, 2.5, None, "3", 10**12])
def test_a_bad_k_is_refused(index, k):
    with pytest.raises(resight.UserError, match="K"):
        index.search_vectors(VECTORS, k)


def test_an_index_of_vectors_takes_no_images(index):
    with pytest.raises(resight.UserError, match="search_vectors"):
        index.search(np.zeros((8, 8, 3), np.uint8))


def test_import_holds_no_more_for_ten_times_the_vectors(tmp_path):
    def peak(pieces):
        tracemalloc.start()
        stream = (np.tile(VECTORS, (1, 25)) for _ in range(pieces))
        resight.import_vectors(stream, tmp_path / str(pieces), shard_size=1000)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(100) < 1.3 * peak(10)


def test_crowded_vectors_are_searched_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("resight.pipeline_lib.search.scan._CROWD", 10_000)
    vectors = np.random.default_rng(0).standard_normal((20_000, 16)) + np.r_[1000, np.zeros(15)]
    resight.import_vectors(vectors, tmp_path)
    index = resight.open(tmp_path, workers=1)
    index.search_vectors(vectors[0], 1)
    tracemalloc.start()
    index.search_vectors(vectors[:64], 1)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert most < 64 * len(vectors) * 40 / 2  # half of what holding every candidate once would take


def test_a_dask_array_can_be_imported(tmp_path):
    assert resight.import_vectors(dask.array.from_array(VECTORS, 100), tmp_path) == range(300)


def test_an_index_that_is_deleted_while_open_says_so(index):
    shutil.rmtree(index.path)
    with pytest.raises(resight.UserError, match="no index"):
        index.search_vectors(VECTORS)


@pytest.fixture
def large(tmp_path):
    """Clusters in a few dimensions around a common mean, as descriptors are."""
    rng = np.random.default_rng(1)
    latent = rng.standard_normal((200, 40))[rng.integers(0, 200, 40_050)] + rng.standard_normal((40_050, 40))
    vectors = latent @ (rng.standard_normal((40, 256)) / np.arange(1, 41)[:, None] ** 0.5) + 1
    resight.import_vectors(vectors[50:], tmp_path / "large", shard_size=15_000)
    return resight.open(tmp_path / "large"), vectors[:50]


def test_fast_finds_nearly_all_with_exact_scores(large):
    index, queries = large
    scores, ids = index.search_vectors(queries, 200)
    for _ in range(3):  # from the disk, and from memory
        fast_scores, fast_ids = index.search_vectors(queries, 50, fast=True)
        assert np.mean([np.isin(exact[:50], fast).mean() for exact, fast in zip(ids, fast_ids, strict=True)]) > 0.98
        exact = dict(zip(ids[0].tolist(), scores[0].tolist(), strict=True))
        assert fast_scores[0].tolist() == [exact[image] for image in fast_ids[0].tolist()]


def test_threads_may_share_an_index(large):
    index, queries = large
    with ThreadPoolExecutor(8) as pool:
        ids = [found[0].tolist() for _, found in pool.map(index.search_vectors, queries)]
    assert ids == index.search_vectors(queries)[1].tolist()


def test_an_index_with_no_memory_to_keep_anything_gives_the_same(large, monkeypatch):
    index, queries = large
    monkeypatch.setenv("RESIGHT_CACHE_GB", "0")
    monkeypatch.setattr("resight.tasks.graphs.scan.total_memory", lambda: 1000)
    streamed = resight.open(index.path)
    for _ in range(3):
        assert all(map(np.array_equal, streamed.search_vectors(queries), index.search_vectors(queries)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_search(large):
    index, queries = large
    _, expected = index.search_vectors(queries)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(index.search_vectors(queries)[1], expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
