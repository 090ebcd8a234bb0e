"""A data set's vectors in real shards, ranked by the scan that every search uses."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from resight.pipeline_lib.evaluate.scoring import Ranking
from resight.pipeline_lib.records import Description
from resight.pipeline_lib.search import merge
from resight.pipeline_lib.search.probes import Probes
from resight.pipeline_lib.search.stride_expansion import expand_by_stride
from resight.pipeline_lib.store.contents import Contents, fill_shards
from resight.pipeline_lib.store.manifest import SHARD_SIZE, Manifest
from resight.pipeline_lib.store.reader import Snapshot
from resight.pipeline_lib.store.shard import Allowance, Shard
from resight.pipeline_lib.store.shard_writer import write_shard

# `tasks.graphs.scan.scan_index`, which this layer may not import: (snapshot, probes, k, min_score) to rankings.
ScanIndex = Callable[[Snapshot, Probes, int | None, float | None], list[merge.Ranking]]

_QUERIES_AT_ONCE = 64
_MEMORY = 2 << 30  # bytes of shards that stay in memory


class _Match(NamedTuple):
    place: int  # in the data set
    shard: int
    image: int  # in that shard
    row: int


class Gallery:
    """A context manager over a temporary folder in `scratch`. `images` gives each image's vectors or packed codes."""

    def __init__(self, images: Iterable[NDArray], scratch: Path, scan: ScanIndex) -> None:
        self._scan = scan
        self._folder = tempfile.TemporaryDirectory(prefix="gallery-", dir=scratch)
        folder = Path(self._folder.name)
        # Ties fall by a hash, as in an index: data sets keep an object's views together, so their order is no fair key.
        stream = (
            Contents.of_image(place, xxhash.xxh3_64_digest(place.to_bytes(8)), Description(vectors, None))
            for place, vectors in enumerate(images)
        )
        files = []
        for contents in fill_shards(stream, SHARD_SIZE):
            files.append(write_shard(folder, contents))
            manifest = Manifest(dim=contents.dim, binary=contents.binary, shards=tuple(files))
        allowance = Allowance(_MEMORY)
        self._snapshot = Snapshot(folder, manifest, [Shard(folder / file.name, allowance) for file in files])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def rank(self, queries: NDArray, k: int | None = None, min_score: float | None = None) -> Iterator[Ranking]:
        """For each query vector or code, the images by their best region."""
        return (Ranking(found.ids, found.scores) for found in self._search(queries, k, min_score))

    def rank_expanded(self, queries: NDArray, k: int, stride: int, min_score: float | None) -> Iterator[Ranking]:
        """For each query, at most `k` images by Algorithm 1. The queries share their searches from the same region."""

        @cache
        def neighbours(origin: _Match) -> list[_Match]:
            shard = self._snapshot.shards[origin.shard]
            region = shard.vectors_of(origin.image)[origin.row - shard.array("row_start")[origin.image]]
            return _matches(next(self._search(region[None], k, min_score)))

        def expand(first: list[_Match]) -> Ranking:
            hits = expand_by_stride(
                lambda origin, n: (first if origin is None else neighbours(origin))[:n],
                lambda match: match.place,
                k,
                stride,
            )
            return Ranking(np.array([match.place for match in hits], np.intp))

        return (expand(_matches(found)) for found in self._search(queries, k, min_score))

    def _search(self, queries: NDArray, k: int | None, min_score: float | None) -> Iterator[merge.Ranking]:
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            probes = Probes.of_vectors(queries[start : start + _QUERIES_AT_ONCE])
            yield from self._scan(self._snapshot, probes, k, min_score)


def _matches(found: merge.Ranking) -> list[_Match]:
    return list(map(_Match, found.ids.tolist(), found.shards.tolist(), found.images.tolist(), found.rows.tolist()))
