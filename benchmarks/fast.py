"""`fast=True` on real descriptors, beside FAISS's RaBitQ fast scan with refinement at the same recall."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import faiss
from numpy.typing import NDArray

import resight
from benchmarks.inputs import Inputs
from benchmarks.scan import recall, time_search, warm_index
from benchmarks.tables import Table, beside, time_text

K, COUNTS = 100, (1, 64)


def run(inputs: Inputs) -> Iterator[Table]:
    vectors, queries = inputs.real_vectors
    columns = "Vectors", "Queries", "Exact", "`fast=True`", "Its recall", "FAISS RaBitQ", "Its recall and settings"
    table = Table("fast", columns)
    with inputs.scratch() as folder:
        resight.import_vectors(vectors, folder)
        index = warm_index(folder, len(vectors), queries)
        fast = partial(index.search_vectors, fast=True)
        _, truth = index.search_vectors(queries, K)
        reached = recall(fast(queries, K)[1], truth)
        peers = list(_peers(vectors, queries, truth, min(reached, 0.99)))
        for count in COUNTS:
            exact, ours = (time_search(search, queries, count, K) for search in (index.search_vectors, fast))
            peer, about = min((time_search(each.search, queries, count, K), about) for each, about in peers)
            size = f"{len(vectors):,} x {vectors.shape[1]}"
            table.add(size, str(count), time_text(exact), time_text(ours), f"{reached:.3f}", beside(peer, ours), about)
    yield table


def _peers(vectors: NDArray, queries: NDArray, truth: NDArray, wanted: float) -> Iterator[tuple[faiss.Index, str]]:
    """For each metric and width of query, the shortest shortlist that reaches the recall."""
    dim = vectors.shape[1]
    for (name, metric), bits in product({"L2": faiss.METRIC_L2, "IP": faiss.METRIC_INNER_PRODUCT}.items(), (4, 8)):
        scan = faiss.IndexRaBitQFastScan(dim, metric)
        scan.qb = bits
        peer = faiss.IndexRefineFlat(faiss.IndexPreTransform(faiss.RandomRotationMatrix(dim, dim), scan))
        peer.train(vectors[:: 1 + len(vectors) // 50_000])
        peer.add(vectors)
        for peer.k_factor in (2, 3, 4, 5, 6, 8, 11, 16, 24, 32, 64):
            if (reached := recall(peer.search(queries[:300], K)[1], truth[:300])) >= wanted:
                break
        if reached >= wanted or name == "L2":
            yield peer, f"{reached:.3f}: {name}, {bits}-bit queries, {peer.k_factor:.0f} K refined"
