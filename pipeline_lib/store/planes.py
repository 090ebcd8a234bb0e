"""A vector as 16-bit fixed point, in a high and a low byte plane: vector = scale * (256 * high + low)."""

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import kernel

_LARGEST_CODE = 127 * 256


def encode_planes(vectors: NDArray[np.floating]) -> dict[str, NDArray]:
    """Encode rows of any length as unit vectors. A zero row gets the scale 0, and one that is not finite NaN."""
    count = len(vectors)
    high, low = np.empty(vectors.shape, np.int8), np.empty(vectors.shape, np.int8)
    scale, residual = np.empty(count, np.float32), np.empty(count, np.float32)
    vectors = np.require(vectors, np.float32 if vectors.dtype.itemsize <= 4 else np.float64, ["C", "W"])
    _encode(vectors, np.abs(vectors).max(axis=1).astype(np.float64), high, low, scale, residual)
    return {"high": high, "low": low, "scale": scale, "residual": residual}


def decode_planes(high: NDArray[np.int8], low: NDArray[np.int8], scale: NDArray[np.float32]) -> NDArray[np.float32]:
    return (high.astype(np.float32) * 256 + low) * scale[:, None]


@kernel
def _encode(vectors: NDArray, peaks: NDArray, high: NDArray, low: NDArray, scale: NDArray, residual: NDArray) -> None:
    for row in range(len(vectors)):
        peak = peaks[row]
        if peak == 0 or not np.isfinite(peak):
            high[row], low[row], residual[row] = 0, 0, 0
            scale[row] = 0 if peak == 0 else np.nan
            continue
        length = low_length = np.int64(0)  # squared, and in integers, so that every processor gets the same
        for column in range(vectors.shape[1]):
            code = np.int32(np.rint(vectors[row, column] / peak * _LARGEST_CODE))
            upper = (code + 128) >> 8
            lower = code - 256 * upper
            high[row, column], low[row, column] = upper, lower
            length += code * code
            low_length += lower * lower
        scale[row] = 1 / np.sqrt(length)
        residual[row] = np.sqrt(low_length / length)
