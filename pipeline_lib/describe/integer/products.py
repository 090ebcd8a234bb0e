"""Matrix products in 16-bit integers.

Each row of the left factor and each column of the right one is scaled to the same length before it is rounded. By
Cauchy and Schwarz no sum can then overflow 32 bits, and the error is about 1e-4 of the lengths, outliers or not.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from resight.pipeline_lib.compiled import intrinsic, rough_kernel
from resight.pipeline_lib.vector_code import F32, I16, I32, I64, REGISTER, WIDE, load, moved, pair_products, pick, store

LENGTH = np.float32(32_000)
_LANES, _VECTORS = REGISTER // 4, 4 if WIDE else 2
ROWS, COLUMNS = 6 if WIDE else 4, _LANES * _VECTORS  # of a tile, whose sums all stay in registers

# A right factor: its values as (columns / COLUMNS, depth / 2, 2 * COLUMNS), each column's scale, and what is added.
Factor = tuple[NDArray[np.int16], NDArray[np.float32], NDArray[np.float32]]


@intrinsic
def _tile(typing: Any, left: Any, right: Any, out: Any, adds: Any) -> Any:
    """Each argument is addresses and sizes: left (values, stride, scales), right (values, pairs, scales, biases)."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        (rows, stride, row_scales), (panel, pairs, scales, biases), (out, out_stride) = (
            cgutils.unpack_tuple(builder, argument) for argument in arguments[:3]
        )

        def spread(address: ir.Value, element: ir.Type) -> ir.Value:
            value = load(builder, address, element, 1)
            return pick(builder, value, value, [0] * _LANES)

        def vectors(address: ir.Value, element: ir.Type, lanes: int) -> list[ir.Value]:
            return [load(builder, moved(builder, address, I64(REGISTER), n), element, lanes) for n in range(_VECTORS)]

        zero = ir.Constant(ir.VectorType(I32, _LANES), None)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(_VECTORS)] for _ in range(ROWS)]
        with cgutils.for_range(builder, pairs) as loop:
            columns = vectors(moved(builder, panel, loop.index, 4 * COLUMNS), I16, 2 * _LANES)
            for row, totals in enumerate(sums):
                pair = spread(moved(builder, moved(builder, rows, stride, row), loop.index, 4), I32)
                for total, column in zip(totals, columns, strict=True):
                    term = pair_products(builder, builder.bitcast(pair, column.type), column)
                    builder.store(builder.add(builder.load(total), term), total)
        for row, totals in enumerate(sums):
            at, row_scale = moved(builder, out, out_stride, row), spread(moved(builder, row_scales, I64(4), row), F32)
            for number, (scale, bias) in enumerate(
                zip(*(vectors(a, F32, _LANES) for a in (scales, biases)), strict=True)
            ):
                place = moved(builder, at, I64(REGISTER), number)
                value = builder.fmul(builder.sitofp(builder.load(totals[number]), scale.type), row_scale)
                value = builder.fadd(builder.fmul(value, scale), bias)
                added = builder.fadd(value, load(builder, place, F32, _LANES))
                store(builder, place, builder.select(arguments[3], added, value))

    addresses = [types.UniTuple(types.int64, count) for count in (3, 4, 2)]
    return types.void(*addresses, types.boolean), generate


@rough_kernel
def multiply(left: NDArray, scales: NDArray, right: Factor, out: NDArray, first_column: int, adds: bool) -> None:
    """Set, or add to, `out` from a column on. It has a multiple of ROWS rows, and `left` at least as many."""
    values, column_scales, biases = right
    for panel in range(len(values)):
        column = panel * COLUMNS
        factor = (
            np.int64(values.ctypes.data) + panel * values.strides[0],
            values.shape[1],
            np.int64(column_scales.ctypes.data) + 4 * column,
            np.int64(biases.ctypes.data) + 4 * column,
        )
        for row in range(0, len(out), ROWS):
            rows = np.int64(left.ctypes.data) + row * left.strides[0]
            place = np.int64(out.ctypes.data) + row * out.strides[0] + 4 * (first_column + column)
            row_scales = np.int64(scales.ctypes.data) + 4 * row
            _tile((rows, left.strides[0], row_scales), factor, (place, out.strides[0]), adds)


@rough_kernel
def round_rows(values: NDArray, first_column: int, depth: int, rounded: NDArray, scales: NDArray) -> None:
    """A left factor from `depth` columns of each row of `values`."""
    first = np.uint64(first_column)
    for row in range(len(values)):
        squares = np.float32(1e-30)
        for column in range(np.uint64(depth)):
            squares += values[row, first + column] * values[row, first + column]
        scales[row] = np.sqrt(squares) / LENGTH
        stretch = LENGTH / np.sqrt(squares)
        for column in range(np.uint64(depth)):
            rounded[row, column] = np.int32(np.rint(values[row, first + column] * stretch))


@rough_kernel
def room_for_factor(depth: int, columns: int) -> Factor:
    panels, pairs = -(-columns // COLUMNS), -(-depth // 2)
    room = np.zeros(panels * pairs * 2 * COLUMNS + 32, np.int16)
    first = -np.int64(room.ctypes.data) % 64 // 2  # a load across two cache lines takes twice as long
    values = room[first : first + len(room) - 32].reshape(panels, pairs, 2 * COLUMNS)
    return values, np.zeros(panels * COLUMNS, np.float32), np.zeros(panels * COLUMNS, np.float32)


@rough_kernel
def lay_rows(rows: NDArray, first_column: int, right: Factor) -> None:
    """Fill a right factor whose columns are the rows of `rows`, from a column on."""
    values, scales, _ = right
    rounded = np.empty((COLUMNS, 2 * values.shape[1]), np.int16)
    pairs, laid = rounded.view(np.int32), values.view(np.int32)
    for panel in range(len(values)):
        some = rows[panel * COLUMNS : (panel + 1) * COLUMNS]
        round_rows(some, first_column, rounded.shape[1], rounded, scales[panel * COLUMNS :])
        for pair in range(pairs.shape[1]):
            for column in range(len(some)):
                laid[panel, pair, column] = pairs[column, pair]


@rough_kernel
def lay_columns(matrix: NDArray, first_column: int, right: Factor) -> None:
    """Fill a right factor from columns of `matrix`, which has as many rows as the factor is deep."""
    values, scales, _ = right
    laid, stretch = values.view(np.int32), np.empty(COLUMNS, np.float32)
    for panel in range(len(values)):
        first = np.uint64(first_column + panel * COLUMNS)
        stretch[:] = 1e-30
        for row in range(2 * laid.shape[1]):
            for column in range(np.uint64(len(stretch))):
                stretch[column] += matrix[row, first + column] * matrix[row, first + column]
        for column in range(COLUMNS):
            scales[panel * COLUMNS + column] = np.sqrt(stretch[column]) / LENGTH
            stretch[column] = LENGTH / np.sqrt(stretch[column])
        for pair in range(laid.shape[1]):
            for column in range(np.uint64(len(stretch))):
                even = np.int32(np.rint(matrix[2 * pair, first + column] * stretch[column]))
                odd = np.int32(np.rint(matrix[2 * pair + 1, first + column] * stretch[column]))
                laid[panel, pair, column] = even & 0xFFFF | odd << 16
