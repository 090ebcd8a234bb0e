"""The scan's innermost loops, as portable LLVM vector code: a few rows against a few probes, all in registers.

Left to itself, LLVM widens bytes to 32 bits before it multiplies. Spelling out the pairwise multiply-and-add lets it
use the processor's 16-bit instruction for it, where there is one. The sums are integers, so all processors agree.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
_WIDE = "+avx512bw" in _FEATURES
REGISTER = 64 if _WIDE else 32  # bytes
ROWS = 4  # in a tile
PROBES = 4 if _WIDE else 2  # in a tile for batches: as many as leave every sum in a register
PADDING = 64  # probes are padded to a multiple of this many values, and rows are read that far
SIGN_BITS = 4  # of a probe's value, against the sign plane
_AHEAD = 4096  # bytes: how far beyond a tile its rows are prefetched
_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _load(builder: ir.IRBuilder, address: ir.Value, element: ir.Type, lanes: int) -> ir.Value:
    return builder.load(builder.inttoptr(address, ir.VectorType(element, lanes).as_pointer()), align=1)


def _lanes(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: range) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))


def _add_pairs(builder: ir.IRBuilder, first: ir.Value, second: ir.Value | None = None) -> ir.Value:
    """Add neighbouring lanes of one vector, or of two laid end to end."""
    count = first.type.count * (1 if second is None else 2)
    even, odd = (_lanes(builder, first, second or first, range(start, count, 2)) for start in (0, 1))
    return builder.add(even, odd)


def _products(builder: ir.IRBuilder, row: ir.Value, probe: ir.Value, _: ir.Value) -> ir.Value:
    lanes = REGISTER // 2
    wide = ir.VectorType(_I32, lanes)
    values = builder.sext(_load(builder, row, _I8, lanes), wide), builder.sext(_load(builder, probe, _I16, lanes), wide)
    return _add_pairs(builder, builder.mul(*values))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    pointer = builder.inttoptr(address, _I8.as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))


def _differing_bits(builder: ir.IRBuilder, row: ir.Value, probe: ir.Value, mask: ir.Value) -> ir.Value:
    lanes = REGISTER // 4
    row, probe, mask = (_load(builder, address, _I32, lanes) for address in (row, probe, mask))
    return _call(builder, f"llvm.ctpop.v{lanes}i32", row.type, builder.and_(builder.xor(row, probe), mask))


def _weighted_bits(builder: ir.IRBuilder, row: ir.Value, probe: ir.Value, mask: ir.Value) -> ir.Value:
    """The sum over a probe's planes b, each a register long, of 2 ** b times the Hamming distance."""
    total = None
    for bit in reversed(range(SIGN_BITS)):
        count = _differing_bits(builder, row, builder.add(probe, _I64(bit * REGISTER)), mask)
        total = count if total is None else builder.add(builder.add(total, total), count)
    return total


def _tile(step: Callable[..., ir.Value], rows: int, probes: int) -> Any:
    """A function of addresses and strides in bytes, which stores the int32 sums of each probe with each row."""
    row_step = REGISTER // 2 if step is _products else REGISTER
    probe_step = SIGN_BITS * REGISTER if step is _weighted_bits else REGISTER

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        row, width, probe, probe_stride, mask, out, out_stride = arguments

        def moved(address: ir.Value, stride: ir.Value, count: int) -> ir.Value:
            return builder.add(address, builder.mul(stride, _I64(count)))

        zero = ir.Constant(ir.VectorType(_I32, REGISTER // 4), None)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(rows * probes)]
        steps = builder.udiv(builder.add(width, _I64(row_step - 1)), _I64(row_step))
        with cgutils.for_range(builder, steps) as loop:
            at_row, at_probe = moved(row, loop.index, row_step), moved(probe, loop.index, probe_step)
            if probes == 1 and rows > 1:  # memory is the limit, and four short streams defeat the processor's guess
                ahead = moved(moved(builder.add(row, _I64(_AHEAD)), width, rows), loop.index, rows * row_step)
                for line in range(0, rows * row_step, 64):
                    _prefetch(builder, builder.add(ahead, _I64(line)))
            for number, total in enumerate(sums):
                term = step(
                    builder,
                    moved(at_row, width, number % rows),
                    moved(at_probe, probe_stride, number // rows),
                    moved(mask, loop.index, row_step),
                )
                builder.store(builder.add(builder.load(total), term), total)
        vectors = [builder.load(total) for total in sums]
        while len(vectors) > 1:
            vectors = [_add_pairs(builder, *pair) for pair in zip(vectors[::2], vectors[1::2], strict=True)]
        (totals,) = vectors
        while totals.type.count > len(sums):
            totals = _add_pairs(builder, totals)
        for number in range(probes):
            part = _lanes(builder, totals, totals, range(number * rows, (number + 1) * rows))
            builder.store(part, builder.inttoptr(moved(out, out_stride, number), part.type.as_pointer()), align=4)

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
    return types.void(types.int64), lambda context, builder, signature, arguments: _prefetch(builder, arguments[0])


@intrinsic
def reaching(typing: Any, address: Any, floor: Any, count: Any) -> Any:
    """Bit i says whether float32 number i at the address reaches the floor. It reads 64, and tells of `count`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        address, floor, count = arguments
        values = _load(builder, address, ir.FloatType(), 64)
        first = builder.insert_element(values, floor, _I32(0))
        floors = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_I32, 64), None))
        compared = builder.fcmp_ordered(">=", values, floors)
        wanted = builder.sub(builder.shl(_I64(1), builder.and_(count, _I64(63))), _I64(1))
        wanted = builder.select(builder.icmp_signed("<", count, _I64(64)), wanted, _I64(-1))
        return builder.and_(builder.bitcast(compared, _I64), wanted)

    return types.int64(types.int64, types.float32, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate
