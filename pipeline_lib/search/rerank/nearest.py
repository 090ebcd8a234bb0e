"""Nearest neighbours between two sets of binary codes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import intrinsic, kernel
from resight.pipeline_lib.describe.details import KEYPOINT_WORDS, PATCH_WORDS
from resight.pipeline_lib.vector_code import I32, I64, REGISTER, call, load, moved, pick, store

_FAR = 1 << 30
_LANES = REGISTER // 4


def _sweep(halves: int) -> Any:
    """Compare one register's worth of our codes, of so many 32-bit halves, with all of theirs.

    A key is a distance << 16 | a position. Ours stay in registers, with their least and second least keys. Each of
    theirs has a register's worth of least keys in memory.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        ours, positions, theirs, count, backs, best_out, second_out = arguments

        def spread(value: ir.Value) -> ir.Value:
            single = builder.insert_element(ir.Constant(ir.VectorType(I32, 1), None), value, I32(0))
            return pick(builder, single, single, [0] * _LANES)

        def apply(name: str, *vectors: ir.Value) -> ir.Value:
            return call(builder, f"llvm.{name}.v{_LANES}i32", vectors[0].type, *vectors)

        codes = [load(builder, moved(builder, ours, I64(REGISTER), half), I32, _LANES) for half in range(halves)]
        positions = load(builder, positions, I32, _LANES)
        best, second = (cgutils.alloca_once_value(builder, spread(I32(_FAR))) for _ in range(2))
        with cgutils.for_range(builder, count) as loop:
            their, distances = moved(builder, theirs, loop.index, 4 * halves), spread(I32(0))
            for half, code in enumerate(codes):
                word = builder.extract_element(load(builder, moved(builder, their, I64(4), half), I32, 1), I32(0))
                distances = builder.add(distances, apply("ctpop", builder.xor(code, spread(word))))
            distances = builder.shl(distances, spread(I32(16)))
            key = builder.or_(distances, spread(builder.trunc(loop.index, I32)))
            builder.store(apply("smin", builder.load(second), apply("smax", builder.load(best), key)), second)
            builder.store(apply("smin", builder.load(best), key), best)
            back = moved(builder, backs, loop.index, REGISTER)
            store(builder, back, apply("smin", load(builder, back, I32, _LANES), builder.or_(distances, positions)))
        store(builder, best_out, builder.load(best))
        store(builder, second_out, builder.load(second))

    @intrinsic
    def sweep(
        typing: Any, ours: Any, positions: Any, theirs: Any, count: Any, backs: Any, best: Any, second: Any
    ) -> Any:
        return types.void(*[types.int64] * 7), generate

    return sweep


_sweep_keypoints, _sweep_patches = _sweep(2 * KEYPOINT_WORDS), _sweep(2 * PATCH_WORDS)


@kernel
def nearest(ours: NDArray, first: int, stop: int, theirs: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """For each of our codes: their nearest, its distance, the second's distance, and whether the choice is mutual.

    Ours are the columns `first` to `stop` of (words, n), and theirs are (m, words), at least one. There are fewer than
    65,536 of each, and they are patches' or keypoints'. Ties go to the earlier.
    """
    count, words, theirs = stop - first, theirs.shape[1], np.ascontiguousarray(theirs)
    assert words in (KEYPOINT_WORDS, PATCH_WORDS)
    best, second = np.empty(count + _LANES, np.int32), np.empty(count + _LANES, np.int32)
    codes, positions = np.zeros((2 * words, _LANES), np.uint32), np.empty(_LANES, np.int32)
    room = np.full((len(theirs) + 1) * _LANES, _FAR, np.int32)
    backs = room[-np.int64(room.ctypes.data) % REGISTER // 4 :]
    for group in range(0, count, _LANES):
        positions[:] = _FAR
        for lane in range(min(_LANES, count - group)):
            positions[lane] = group + lane
            for word in range(words):
                code = ours[word, first + group + lane]
                codes[2 * word, lane], codes[2 * word + 1, lane] = code, code >> np.uint64(32)
        given = codes.ctypes.data, positions.ctypes.data, theirs.ctypes.data, len(theirs), backs.ctypes.data
        if words == KEYPOINT_WORDS:
            _sweep_keypoints(*given, best[group:].ctypes.data, second[group:].ctypes.data)
        else:
            _sweep_patches(*given, best[group:].ctypes.data, second[group:].ctypes.data)
    partners, mutual = np.empty(count, np.int32), np.empty(count, np.bool_)
    for our in range(count):
        partners[our] = best[our] & 0xFFFF
        least = np.int32(_FAR)
        for lane in range(_LANES):
            least = min(least, backs[np.uint64(partners[our] * _LANES + lane)])
        mutual[our] = least & 0xFFFF == our
        best[our] >>= 16
        second[our] >>= 16
    return partners, best[:count], second[:count], mutual
