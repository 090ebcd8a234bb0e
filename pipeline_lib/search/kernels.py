"""The scan's compiled loops. Each runs on one thread and releases the GIL."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from resight.pipeline_lib.search.probes import EXACT_SCALE, Probes
from resight.pipeline_lib.search.tiles import (
    PROBES,
    ROWS,
    dot_block,
    dot_one,
    dot_rows,
    hamming_block,
    hamming_one,
    hamming_rows,
)

# An image that may be among a query's best. Once it is rescored, `lower` and `upper` are its score and `row` is set.
CANDIDATE = np.dtype(
    [
        ("id", np.int64),
        ("key", np.uint64),
        ("query", np.int32),
        ("shard", np.int32),
        ("image", np.int32),  # its position in the shard
        ("row", np.int32),  # of its best region in the shard, or -1
        ("lower", np.float32),
        ("upper", np.float32),
    ]
)
_CHUNK_BYTES = 1 << 18  # of rows, which stay in the cache while every probe passes over them
_CHUNK_ROWS = 1024
_STRIP = 32  # images whose bounds are compared with the floor at once
kernel = njit(nogil=True, cache=True, error_model="numpy")


@kernel
def _offer(heap: NDArray[np.float32], value: np.float32) -> None:
    """Keep the largest values seen in a heap whose root is the least of them."""
    if len(heap) == 0 or value <= heap[0]:
        return
    node = 0
    while 2 * node + 1 < len(heap):
        child = 2 * node + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= value:
            break
        heap[node] = heap[child]
        node = child
    heap[node] = value


@kernel
def find_floors(candidates: NDArray, heaps: NDArray[np.float32]) -> None:
    """Leave each query's K-th best lower bound at the root of its heap."""
    for candidate in candidates:
        _offer(heaps[candidate.query], candidate.lower)


@kernel
def _sum_rows(high: NDArray, probes: Probes, first: int, count: int, sums: NDArray[np.int32]) -> None:
    """Fill sums[p, row] for one probe, or for a tile's worth, from `first` on."""
    width, binary = high.shape[1], len(probes.mask) > 0
    probe, stride, mask = probes.coarse[first, -1].ctypes.data, probes.coarse.strides[0], probes.mask.ctypes.data
    for row in range(0, len(high), ROWS):
        at, out = np.int64(high.ctypes.data) + row * width, np.int64(sums.ctypes.data) + 4 * row
        if binary and count == 1:
            hamming_rows(at, width, probe, stride, mask, out, 0)
        elif binary:
            hamming_block(at, width, probe, stride, mask, out, sums.strides[0])
        elif count == 1:
            dot_rows(at, width, probe, stride, mask, out, 0)
        else:
            dot_block(at, width, probe, stride, mask, out, sums.strides[0])


@kernel
def _bound_rows(sums: NDArray, terms: NDArray, scale: NDArray, residual: NDArray, lower: NDArray, upper: NDArray) -> None:
    a, b, c, d = terms[0], terms[1], terms[2], terms[3]
    for row in range(len(scale)):
        middle, error = a * np.float32(sums[row]) * scale[row] + b, c * residual[row] + d
        lower[row], upper[row] = middle - error, middle + error


@kernel
def _bound_images(
    high: NDArray, starts: NDArray, scale: NDArray, residual: NDArray, probes: Probes, probe: int, bounds: NDArray
) -> None:
    """Raise the images' bounds, bounds[2:], to those of this probe: its best region's, bounds[:2], plus its heads'."""
    width, heads, mask = high.shape[1], probes.weights.shape[1] - 1, probes.mask.ctypes.data
    total = np.empty(1, np.int32)
    for image in range(len(starts) - 1):
        first, stop = starts[image] - starts[0], starts[image + 1] - starts[0]
        lower = upper = np.float32(-np.inf)
        for row in range(first + heads, stop):
            lower, upper = max(lower, bounds[0, row]), max(upper, bounds[1, row])
        for head in range(heads):
            row = first + head
            at = np.int64(high.ctypes.data) + row * width
            values = np.int64(probes.coarse.ctypes.data) + (probe * (heads + 1) + head) * probes.coarse.shape[2]
            if len(probes.mask):
                hamming_one(at, width, values, 0, mask, total.ctypes.data, 0)
            else:
                dot_one(at, width, values, 0, mask, total.ctypes.data, 0)
            middle = probes.terms[probe, head, 0] * np.float32(total[0]) * scale[row] + probes.terms[probe, head, 1]
            error = probes.terms[probe, head, 2] * residual[row] + probes.terms[probe, head, 3]
            lower, upper = lower + (middle - error), upper + (middle + error)
        bounds[2, image], bounds[3, image] = max(bounds[2, image], lower), max(bounds[3, image], upper)


@kernel
def _admit(
    lower: NDArray, upper: NDArray, eligible: NDArray, query: int, first: int, heap: NDArray, least: float, found: NDArray
) -> int:
    """Write the images that may be among the query's best into `found`, and return how many."""
    count = 0
    floor = np.float32(max(least, heap[0]) if len(heap) else least)
    for strip in range(0, len(eligible), _STRIP):
        stop, reached = min(strip + _STRIP, len(eligible)), False
        for image in range(np.uint64(strip), np.uint64(stop)):
            reached |= upper[image] >= floor
        for image in range(strip, stop if reached else strip):
            if upper[image] >= floor and eligible[image]:
                candidate = found[count]
                candidate.query, candidate.image, candidate.row = query, first + image, -1
                candidate.lower, candidate.upper = lower[image], upper[image]
                count += 1
                if len(heap) and lower[image] > heap[0]:
                    _offer(heap, lower[image])
                    floor = max(floor, heap[0])
    return count


@kernel
def _make_room(found: NDArray, count: int, heaps: NDArray, needed: int) -> tuple[NDArray, int]:
    """Drop the candidates that the floors have passed, and grow the buffer if it is still crowded."""
    if heaps.shape[1]:
        kept = 0
        for number in range(count):
            if found[number].upper >= heaps[found[number].query, 0]:
                found[kept] = found[number]
                kept += 1
        count = kept
    if 2 * (count + needed) <= len(found):
        return found, count
    larger = np.empty(3 * (count + needed), found.dtype)
    for number in range(count):
        larger[number] = found[number]
    return larger, count


@kernel
def screen(
    high: NDArray,  # (rows, width) of these images only, readable a little past its end
    starts: NDArray[np.int32],  # (images + 1,): their rows in the shard
    scale: NDArray[np.float32],  # (rows,)
    residual: NDArray[np.float32],  # (rows,)
    eligible: NDArray[np.bool_],  # (images,)
    first_image: int,
    probes: Probes,
    least: float,
    heaps: NDArray[np.float32],  # (queries, K), or no columns for no limit: the best lower bounds so far
    found: NDArray,
    count: int,
) -> tuple[NDArray, int]:
    """Bound every image's score from the high plane, and add to found[:count] those that may be among the best."""
    total, heads = len(probes.weights), probes.weights.shape[1] - 1
    chunk = min(_CHUNK_ROWS, max(1, _CHUNK_BYTES // high.shape[1] // ROWS) * ROWS)
    sums, bounds = np.empty((PROBES, chunk + ROWS), np.int32), np.empty((4, chunk), np.float32)
    stop = 0
    while stop < len(eligible):
        first = stop
        stop = max(first + 1, np.searchsorted(starts, starts[first] + chunk, side="right") - 1)
        if not eligible[first:stop].any():
            continue
        top, end = starts[first] - starts[0], starts[stop] - starts[0]
        if end - top > bounds.shape[1]:
            sums, bounds = np.empty((PROBES, end - top + ROWS), np.int32), np.empty((4, end - top), np.float32)
        rows, scales, residuals = high[top:end], scale[top:end], residual[top:end]
        query = tile = tile_end = 0
        for probe in range(total):
            if probe == tile_end:
                tile, tile_end = probe, probe + (PROBES if probe + PROBES <= total else 1)
                _sum_rows(rows, probes, tile, tile_end - tile, sums)
            _bound_rows(sums[probe - tile], probes.terms[probe, heads], scales, residuals, bounds[0], bounds[1])
            opens, closes = probe == probes.starts[query], probe + 1 == probes.starts[query + 1]
            side = 0 if opens and closes and end - top == stop - first else 2  # where a row is all of an image's score
            if side:
                if opens:
                    bounds[2:, : stop - first] = -np.inf
                _bound_images(rows, starts[first : stop + 1], scales, residuals, probes, probe, bounds)
            if closes:
                if count + stop - first > len(found):
                    found, count = _make_room(found, count, heaps, stop - first)
                lower, upper, wanted = bounds[side], bounds[side + 1], eligible[first:stop]
                count += _admit(lower, upper, wanted, query, first_image + first, heaps[query], least, found[count:])
                query += 1
    return found, count


@kernel
def _similarity(high: NDArray, low: NDArray, scale: NDArray, row: int, exact: NDArray, probe: int, slot: int) -> float:
    """Cosine, or for codes 1 - distance / bits. The sum is in integers, so its order cannot matter."""
    total = 0
    if len(low) == 0:
        for column in range(high.shape[1]):
            bits = (high[row, column] ^ exact[probe, slot, column]) & 255
            bits = (bits & 0x55) + (bits >> 1 & 0x55)
            bits = (bits & 0x33) + (bits >> 2 & 0x33)
            total += (bits & 15) + (bits >> 4)
        return 1 - total / (8 * high.shape[1])
    for column in range(high.shape[1]):
        total += np.int64(np.int32(256 * high[row, column] + low[row, column])) * exact[probe, slot, column]
    return total / EXACT_SCALE * scale[row]


@kernel
def rescore(
    candidates: NDArray,
    places: NDArray[np.int64],  # (candidates,): which of the gathered images each one is
    starts: NDArray[np.int64],  # (gathered images + 1,): their rows in the three arrays below
    high: NDArray[np.int8],
    low: NDArray[np.int8],  # no rows for binary codes
    scale: NDArray[np.float32],
    probes: Probes,
) -> None:
    """Set each candidate's score from both planes, and its best row, counted from its image's first."""
    exact, weights = probes.exact, probes.weights
    heads = weights.shape[1] - 1
    for number in range(len(candidates)):
        candidate, best = candidates[number], -np.inf
        first, stop = starts[places[number]], starts[places[number] + 1]
        for probe in range(probes.starts[candidate.query], probes.starts[candidate.query + 1]):
            whole = 0.0
            for head in range(heads):
                whole += weights[probe, head] * _similarity(high, low, scale, first + head, exact, probe, head)
            for row in range(first + heads, stop):
                score = whole + weights[probe, heads] * _similarity(high, low, scale, row, exact, probe, heads)
                if score > best:
                    best, candidate.row = score, row - first
        candidate.lower = candidate.upper = min(1.0, max(-1.0, best))
