"""The experiment's query, and random vectors with neighbours of it planted among them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.scale.plan import PLANTED

_CHUNK_VALUES = 1 << 18
_NOISE = 0.2  # of a planted neighbour, which gives it a cosine of about 0.98


def query_vector(dim: int) -> NDArray[np.float64]:
    query = np.random.default_rng(0).standard_normal(dim)
    return query / np.linalg.norm(query)


def planted_ids(count: int) -> NDArray[np.int64]:
    return np.unique(np.linspace(0, count - 1, PLANTED).astype(np.int64))


def random_vectors(first: int, stop: int, count: int, dim: int) -> Iterator[NDArray[np.float32]]:
    """The vectors with these ids, a few at a time. Every value is drawn afresh, evenly from 65,536 steps."""
    bits, query, planted = np.random.SFC64([1, first]), query_vector(dim), planted_ids(count)
    step = max(1, _CHUNK_VALUES // dim)
    for start in range(first, stop, step):
        rows = min(step, stop - start)
        values = np.asarray(bits.random_raw(-(-rows * dim // 4))).view(np.int16)[: rows * dim]
        chunk = values.astype(np.float32).reshape(rows, dim)
        for row in planted[(planted >= start) & (planted < start + rows)] - start:
            chunk[row] = query + _NOISE * chunk[row] / np.linalg.norm(chunk[row])
        yield chunk
