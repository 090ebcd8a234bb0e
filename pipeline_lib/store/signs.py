"""The sign plane: one bit a value, from which `--fast` estimates a cosine (Gao and Long's RaBitQ estimator).

A vector is split into its part along its shard's mean direction and the rest. The rest is rotated, so that its length
is spread over all values, and only their signs are kept. For any query,

    <vector, query> ~ along * <centre, query> + factor * <signs, rotated rest of the query>
"""

from functools import cache

import numpy as np
import xxhash
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import rough_kernel

_CENTRE_ROWS = 2048  # evenly spaced, of which the mean is taken


def sign_width(dim: int) -> int:
    """Bytes in a row of the sign plane. Vectors are padded with zeros to a multiple of 64 values."""
    return 8 * -(-dim // 64)


@cache
def rotation_flips(width: int) -> NDArray[np.float32]:
    """(stages, values / 2) of plus or minus one. They are part of the format, so they come from a hash."""
    stages, half = (8 * width).bit_length() + 2, 4 * width
    words = [xxhash.xxh3_64_digest(number.to_bytes(8, "little")) for number in range(-(-stages * half // 64))]
    bits = np.unpackbits(np.frombuffer(b"".join(words), np.uint8))[: stages * half]
    return (1 - 2 * bits.astype(np.float32)).reshape(stages, half)


@rough_kernel
def rotate_rest(values: NDArray, centre: NDArray, flips: NDArray, spare: NDArray) -> tuple[np.float32, NDArray]:
    """The padded vector's length along the centre, and its rest, rotated. Both arrays are overwritten.

    Each stage is a butterfly of a Hadamard transform, after random sign flips and followed by a perfect shuffle.
    """
    along = np.float32(0)
    for column in range(len(centre)):
        along += values[column] * centre[column]
    for column in range(len(centre)):
        values[column] -= along * centre[column]
    half, root = np.uint64(flips.shape[1]), np.float32(0.5**0.5)
    for stage in range(len(flips)):
        signs = flips[stage]
        for at in range(half):
            first, second = values[at + at] * root, values[at + at + np.uint64(1)] * signs[at] * root
            spare[at], spare[at + half] = first + second, first - second
        values, spare = spare, values
    return along, values


@rough_kernel
def pack_signs(values: NDArray[np.float32], signs: NDArray[np.uint8]) -> None:
    """Bit j of byte i says whether value j * bytes + i is positive."""
    width = np.uint64(len(signs))
    for byte in range(width):
        bits = np.uint32(0)
        for bit in range(np.uint64(8)):
            bits |= np.uint32(values[bit * width + byte] > 0) << np.uint32(bit)
        signs[byte] = bits


def encode_signs(high: NDArray[np.int8], low: NDArray[np.int8], scale: NDArray[np.float32]) -> dict[str, NDArray]:
    """The sign plane's data sets for all of a shard's rows."""
    some = slice(None, None, -(-len(high) // _CENTRE_ROWS))
    centre = np.einsum("r,rd->d", scale[some].astype(float), high[some])
    centre = (centre / (np.linalg.norm(centre) or 1)).astype(np.float32)
    sign = np.empty((len(high), sign_width(high.shape[1])), np.uint8)
    factor, along = np.empty_like(scale), np.empty_like(scale)
    _encode(high, low, scale, centre, rotation_flips(sign.shape[1]), sign, factor, along)
    return {"sign": sign, "sign_centre": centre, "sign_factor": factor, "sign_along": along}


@rough_kernel
def _encode(
    high: NDArray,
    low: NDArray,
    scale: NDArray,
    centre: NDArray,
    flips: NDArray,
    sign: NDArray,
    factor: NDArray,
    along: NDArray,
) -> None:
    values, spare = np.empty(8 * sign.shape[1], np.float32), np.empty(8 * sign.shape[1], np.float32)
    for row in range(len(high)):
        for column in range(high.shape[1]):
            values[column] = (np.float32(256) * high[row, column] + low[row, column]) * scale[row]
        values[high.shape[1] :] = 0
        along[row], rest = rotate_rest(values, centre, flips, spare)
        squares = sizes = np.float32(0)
        for column in range(len(rest)):
            squares += rest[column] * rest[column]
            sizes += abs(rest[column])
        factor[row] = squares / sizes if sizes > 0 else 0
        pack_signs(rest, sign[row])
