"""The scan's innermost loops: a few rows against a few probes, all in registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from resight.pipeline_lib import vector_code as code
from resight.pipeline_lib.compiled import intrinsic
from resight.pipeline_lib.vector_code import F32, I8, I16, I32, I64, REGISTER, WIDE, add_pairs, load, moved, pick

ROWS = 4  # in a tile
PROBES = 4 if WIDE else 2  # in a tile for batches: as many as leave every sum in a register
PADDING = 64  # probes are padded to a multiple of this many values, and rows are read that far
SIGN_BITS = 4  # of a probe's value, against the sign plane
_AHEAD = 4096  # bytes: how far beyond a tile its rows are prefetched


def _products(builder: ir.IRBuilder, row: ir.Value, probe: ir.Value, _: ir.Value) -> ir.Value:
    values = load(builder, probe, I16, REGISTER // 2)
    return code.pair_products(builder, builder.sext(load(builder, row, I8, REGISTER // 2), values.type), values)


def _differing_bits(builder: ir.IRBuilder, row: ir.Value, probe: ir.Value, mask: ir.Value) -> ir.Value:
    lanes = REGISTER // 4
    row, probe, mask = (load(builder, address, I32, lanes) for address in (row, probe, mask))
    return code.call(builder, f"llvm.ctpop.v{lanes}i32", row.type, builder.and_(builder.xor(row, probe), mask))


def _weighted_bits(builder: ir.IRBuilder, row: ir.Value, probe: ir.Value, mask: ir.Value) -> ir.Value:
    """The sum over a probe's planes b, each a register long, of 2 ** b times the Hamming distance."""
    total = None
    for bit in reversed(range(SIGN_BITS)):
        count = _differing_bits(builder, row, builder.add(probe, I64(bit * REGISTER)), mask)
        total = count if total is None else builder.add(builder.add(total, total), count)
    return total


def _tile(step: Callable[..., ir.Value], rows: int, probes: int) -> Any:
    """A function of addresses and strides in bytes, which stores the int32 sums of each probe with each row."""
    row_step = REGISTER // 2 if step is _products else REGISTER
    probe_step = SIGN_BITS * REGISTER if step is _weighted_bits else REGISTER

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        row, width, probe, probe_stride, mask, out, out_stride = arguments

        zero = ir.Constant(ir.VectorType(I32, REGISTER // 4), None)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(rows * probes)]
        steps = builder.udiv(builder.add(width, I64(row_step - 1)), I64(row_step))
        with cgutils.for_range(builder, steps) as loop:
            at_row, at_probe = moved(builder, row, loop.index, row_step), moved(builder, probe, loop.index, probe_step)
            if probes == 1 and rows > 1:  # memory is the limit, and four short streams defeat the processor's guess
                ahead = moved(
                    builder, moved(builder, builder.add(row, I64(_AHEAD)), width, rows), loop.index, rows * row_step
                )
                for line in range(0, rows * row_step, 64):
                    code.prefetch(builder, builder.add(ahead, I64(line)))
            for number, total in enumerate(sums):
                term = step(
                    builder,
                    moved(builder, at_row, width, number % rows),
                    moved(builder, at_probe, probe_stride, number // rows),
                    moved(builder, mask, loop.index, row_step),
                )
                builder.store(builder.add(builder.load(total), term), total)
        vectors = [builder.load(total) for total in sums]
        while len(vectors) > 1:
            vectors = [add_pairs(builder, *pair) for pair in zip(vectors[::2], vectors[1::2], strict=True)]
        (totals,) = vectors
        while totals.type.count > len(sums):
            totals = add_pairs(builder, totals)
        for number in range(probes):
            part = pick(builder, totals, totals, range(number * rows, (number + 1) * rows))
            code.store(builder, moved(builder, out, out_stride, number), part)

    @intrinsic
    def tile(typing: Any, row: Any, width: Any, probe: Any, stride: Any, mask: Any, out: Any, out_stride: Any) -> Any:
        return types.void(*[types.int64] * 7), generate

    return tile


dot_one, dot_rows, dot_block = _tile(_products, 1, 1), _tile(_products, ROWS, 1), _tile(_products, ROWS, PROBES)
hamming_one, hamming_rows = _tile(_differing_bits, 1, 1), _tile(_differing_bits, ROWS, 1)
hamming_block = _tile(_differing_bits, ROWS, PROBES)
signs_one, signs_rows = _tile(_weighted_bits, 1, 1), _tile(_weighted_bits, ROWS, 1)


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    return types.void(types.int64), lambda context, builder, signature, arguments: code.prefetch(builder, arguments[0])


@intrinsic
def reaching(typing: Any, address: Any, floor: Any, count: Any) -> Any:
    """Bit i says whether float32 number i at the address reaches the floor. It reads 64, and tells of `count`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        address, floor, count = arguments
        values = load(builder, address, F32, 64)
        first = builder.insert_element(values, floor, I32(0))
        floors = pick(builder, first, first, [0] * 64)
        compared = builder.fcmp_ordered(">=", values, floors)
        wanted = builder.sub(builder.shl(I64(1), builder.and_(count, I64(63))), I64(1))
        wanted = builder.select(builder.icmp_signed("<", count, I64(64)), wanted, I64(-1))
        return builder.and_(builder.bitcast(compared, I64), wanted)

    return types.int64(types.int64, types.float32, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate
