"""Hamming search of 2048-bit codes through the scan's graph, beside FAISS's flat binary index."""

from collections.abc import Iterator
from dataclasses import replace

import faiss
import numpy as np
from numpy.typing import NDArray

from benchmarks.inputs import Inputs
from benchmarks.scan import time_search
from benchmarks.tables import Table, beside, time_text
from resight.pipeline_lib.search.probes import Probes
from resight.pipeline_lib.store.contents import Contents, encode_rows, fill_shards
from resight.pipeline_lib.store.manifest import SHARD_SIZE, Manifest
from resight.pipeline_lib.store.reader import Reader
from resight.pipeline_lib.store.shard_writer import write_shard
from resight.pipeline_lib.store.writer import Writer
from resight.tasks.graphs.scan import scan_index

BITS = 2048


def run(inputs: Inputs) -> Iterator[Table]:
    table = Table("hamming", ("Codes", "Queries", "resight", "FAISS `IndexBinaryFlat`"))
    for size in (100_000, 1_000_000):
        _compare(inputs, inputs.count(size), table)
    yield table


def _compare(inputs: Inputs, size: int, table: Table) -> None:
    codes, queries = np.split(np.random.default_rng(0).integers(0, 256, (size + 1000, BITS // 8), np.uint8), [size])
    flat = faiss.IndexBinaryFlat(BITS)
    flat.add(codes)
    with inputs.scratch() as folder, Writer(folder, "benchmark") as writer:
        bare = writer.commit(None, Manifest())
        full = fill_shards([Contents.of_vectors(0, encode_rows(codes))], SHARD_SIZE)
        shards = tuple(write_shard(folder, contents) for contents in full)
        writer.commit(bare, replace(bare, shards=shards, next_id=size, dim=BITS, binary=True))
        reader = Reader(folder)

        def search(asked: NDArray, k: int) -> tuple[NDArray, NDArray]:
            rankings = scan_index(reader.snapshot(), Probes.of_vectors(asked), k)
            return np.stack([each.scores for each in rankings]), np.stack([each.ids for each in rankings])

        for _ in range(2):
            np.testing.assert_array_equal((1 - search(queries[:4], 100)[0]) * BITS, flat.search(queries[:4], 100)[0])
        for count in (1, 64, 1000):
            ours, peer = (time_search(each, queries, count, 100) for each in (search, flat.search))
            table.add(f"{size:,}", f"{count:,}", time_text(ours), beside(peer, ours))
