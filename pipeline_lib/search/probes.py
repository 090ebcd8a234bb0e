"""Queries as the scan's kernels take them: rounded to integers, with what bounds the error of that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.records import Query
from resight.pipeline_lib.search.tiles import PADDING
from resight.pipeline_lib.store.contents import starts_of

EXACT_SCALE = 2.0**30
_SLACK = 1e-5  # more than float32 arithmetic can move a score


class Probes(NamedTuple):
    """A batch of queries. `slots` is the number of head rows plus one for the regions."""

    starts: NDArray[np.int64]  # (queries + 1,): each query's probes
    weights: NDArray[np.float64]  # (probes, slots)
    coarse: NDArray[np.uint8]  # (probes, slots, padded bytes): int16 values for the high plane, or packed bits
    exact: NDArray[np.int32]  # (probes, slots, width): values times EXACT_SCALE, or the bytes of packed bits
    # (probes, slots, 4). With these as a, b, c, d and the row's integer sum, a term of the score is within
    # c * residual + d of a * sum * scale + b.
    terms: NDArray[np.float32]
    mask: NDArray[np.uint8]  # (padded bytes,): which bits are not padding; empty for float vectors

    @classmethod
    def of_queries(cls, queries: Sequence[Query]) -> "Probes":
        counts = [len(query.probes) for query in queries]
        weights = np.repeat([query.weights for query in queries], counts, axis=0)
        return cls._of(np.concatenate([query.probes for query in queries]), weights, starts_of(counts))

    @classmethod
    def of_vectors(cls, vectors: NDArray) -> "Probes":
        """One plain query for each unit vector or packed code."""
        return cls._of(vectors[:, None], np.ones((len(vectors), 1)), np.arange(len(vectors) + 1))

    @classmethod
    def _of(cls, probes: NDArray, weights: NDArray, starts: NDArray[np.int64]) -> "Probes":
        width, binary = probes.shape[2], probes.dtype == np.uint8
        coarse = np.zeros((*weights.shape, width + -width % PADDING), np.uint8 if binary else np.int16)
        terms = np.zeros((*weights.shape, 4))
        if binary:
            coarse[..., :width] = exact = probes
            terms[:] = -1 / (8 * width), 1, 0, _SLACK
            mask = np.where(np.arange(coarse.shape[2]) < width, 255, 0)
        else:
            values = probes.astype(np.float64)
            sizes = np.abs(values)
            # The second limit keeps the int32 sum with any row of bytes from overflowing, rounding included.
            step = np.maximum(sizes.max(axis=2) / 32767, sizes.sum(axis=2) / (2**24 - width)) + 1e-30
            coarse[..., :width] = rounded = np.rint(values / step[..., None])
            rounding = np.linalg.norm(values - rounded * step[..., None], axis=2)
            terms[..., 0], terms[..., 3] = 256 * step, rounding + _SLACK
            terms[..., 2] = np.linalg.norm(values, axis=2) + rounding
            exact, mask = np.rint(values * EXACT_SCALE), np.empty(0)
        return cls(
            starts,
            np.ascontiguousarray(weights, np.float64),
            coarse.view(np.uint8),
            np.ascontiguousarray(exact, np.int32),
            (terms * weights[..., None]).astype(np.float32),
            mask.astype(np.uint8),
        )

    @property
    def queries(self) -> int:
        return len(self.starts) - 1
