"""Exact scores from both planes. The sums are in integers, so that equal rows score equally."""

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import kernel
from resight.pipeline_lib.search import tiles
from resight.pipeline_lib.search.probes import EXACT_SCALE

_AHEAD = 6  # candidates, whose rows are fetched while this one is scored


@kernel
def _cosine(high: NDArray, in_high: int, low: NDArray, in_low: int, exact: NDArray, probe: int, slot: int) -> float:
    total = 0
    for column in range(high.shape[1]):
        code = np.int32(256 * np.int8(high[in_high, column]) + np.int8(low[in_low, column]))
        total += np.int64(code) * exact[probe, slot, column]
    return total / EXACT_SCALE


@kernel
def _agreement(code: NDArray, exact: NDArray) -> float:
    """1 - distance / bits."""
    total = np.int32(0)
    for column in range(len(code)):
        bits = np.uint8(code[column] ^ exact[column])
        bits = np.uint8((bits & 0x55) + (bits >> 1 & 0x55))
        bits = np.uint8((bits & 0x33) + (bits >> 2 & 0x33))
        total = np.int32(total + (bits & 15) + (bits >> 4))
    return 1 - total / (8 * len(code))


@kernel
def rescore_rows(
    candidates: NDArray,
    shard: tuple[NDArray, NDArray, NDArray, NDArray],  # its row starts, ids, keys, and scales, of which codes have none
    high: NDArray[np.uint8],
    high_rows: NDArray[np.int32],  # (candidates,): where each one's rows start in `high`; empty if that is the plane
    low: NDArray[np.uint8],
    low_rows: NDArray[np.int32],
    probe_starts: NDArray[np.int64],
    exact: NDArray[np.int32],
    weights: NDArray[np.float64],
) -> None:
    """Set each candidate's score, best row, id and key."""
    starts, ids, keys, scale = shard
    heads, width = weights.shape[1] - 1, high.shape[1]
    for number in range(len(candidates)):
        if number + 2 * _AHEAD < len(candidates):
            image = candidates[number + 2 * _AHEAD].image
            tiles.prefetch(np.int64(starts.ctypes.data) + 4 * image)
            tiles.prefetch(np.int64(ids.ctypes.data) + 8 * image)
            tiles.prefetch(np.int64(keys.ctypes.data) + 8 * image)
        if number + _AHEAD < len(candidates) and not len(high_rows) + len(low_rows):
            coming = starts[candidates[number + _AHEAD].image]
            tiles.prefetch(np.int64(scale.ctypes.data) + 4 * coming)
            for line in range(coming * width, coming * width + min(width, 512), 64):
                tiles.prefetch(np.int64(high.ctypes.data) + line)
                tiles.prefetch(np.int64(low.ctypes.data) + line)
        candidate, best = candidates[number], -np.inf
        first, stop = starts[candidate.image], starts[candidate.image + 1]
        in_high, in_low = high_rows[number] if len(high_rows) else first, low_rows[number] if len(low_rows) else first
        for probe in range(probe_starts[candidate.query], probe_starts[candidate.query + 1]):
            whole = 0.0
            for row in range(stop - first):
                slot = min(row, heads)
                if len(scale):
                    score = _cosine(high, in_high + row, low, in_low + row, exact, probe, slot) * scale[first + row]
                else:
                    score = _agreement(high[in_high + row], exact[probe, slot])
                score = whole + weights[probe, slot] * score
                if row < heads:
                    whole = score
                elif score > best:
                    best, candidate.row = score, first + row
        candidate.lower = candidate.upper = min(1.0, max(-1.0, best))
        candidate.id, candidate.key = ids[candidate.image], keys[candidate.image]
