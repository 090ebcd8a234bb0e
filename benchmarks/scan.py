"""Exact search in memory through `search_vectors`, beside FAISS's flat index and NumPy."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray

import resight
from benchmarks.inputs import Inputs, random_unit_vectors
from benchmarks.tables import Table, beside, time_text
from benchmarks.timing import median_seconds
from resight.pipeline_lib.report.text import size_text

Search = Callable[[NDArray, int], tuple[NDArray, NDArray]]
SIZES = (
    (10_000, 384),
    (100_000, 128),
    (100_000, 384),
    (100_000, 4096),
    (1_000_000, 128),
    (500_000, 384),
    (500_000, 1000),
    (500_000, 3000),
)
CASES = {"scan-one": (1, 100), "scan-64": (64, 100), "scan-1000": (1000, 100), "scan-large-k": (1, 10_000)}


def numpy_search(vectors: NDArray, queries: NDArray, k: int) -> tuple[NDArray, NDArray]:
    found = []
    for first in range(0, len(queries), 250):
        scores = queries[first : first + 250] @ vectors.T
        best = np.stack([row.argpartition(-k)[-k:] for row in scores])
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
        found.append((np.take_along_axis(scores, best, 1), best))
    return np.concatenate([scores for scores, _ in found]), np.concatenate([ids for _, ids in found])


def time_search(search: Search, queries: NDArray, count: int, k: int) -> float:
    """No call asks what the one before it asked."""
    return median_seconds(lambda call: search(queries[call * count % (len(queries) - count + 1) :][:count], k))


def warm_index(folder: Path, count: int, queries: NDArray) -> resight.Index:
    """An index that has been in use for a while, and so holds both planes in memory."""
    index = resight.open(folder)
    for _ in range(3):
        index.search_vectors(-queries[:1], count // 10 + 1)
    return index


def recall(found: NDArray, truth: NDArray) -> float:
    return float(np.mean([np.isin(wanted, got).mean() for got, wanted in zip(found, truth, strict=True)]))


def run(inputs: Inputs) -> Iterator[Table]:
    columns = "Vectors", "resight", "FAISS `IndexFlatIP`", "NumPy"
    tables = {name: Table(name, columns) for name in CASES}
    memory = Table("scan-memory", ("Vectors", "resight", "FAISS and NumPy"))
    for size in (*SIZES, None):
        if size is None:
            vectors, queries = inputs.real_vectors
        else:
            vectors, queries = (
                random_unit_vectors(inputs.count(size[0]), size[1], 0),
                random_unit_vectors(1000, size[1], 1),
            )
        label = f"{len(vectors):,} x {vectors.shape[1]}{'' if size else ', real'}"
        with inputs.scratch(0.6 * vectors.nbytes) as folder:
            resight.import_vectors(vectors, folder)
            tracemalloc.start()
            index, flat = warm_index(folder, len(vectors), queries), faiss.IndexFlatIP(vectors.shape[1])
            kept, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            flat.add(vectors)
            np.testing.assert_allclose(
                index.search_vectors(queries[:2], 100)[0], flat.search(queries[:2], 100)[0], atol=1e-4
            )
            for name, (count, k) in CASES.items():
                contenders = index.search_vectors, flat.search, partial(numpy_search, vectors)
                ours, *peers = (time_search(search, queries, count, min(k, len(vectors))) for search in contenders)
                tables[name].add(label, time_text(ours), *(beside(peer, ours) for peer in peers))
            if size in (SIZES[-1], None):
                memory.add(label, size_text(kept), size_text(vectors.nbytes))
        del index, flat, vectors, contenders
    yield from (*tables.values(), memory)
