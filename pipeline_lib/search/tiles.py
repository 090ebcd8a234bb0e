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
_REGISTER = 64 if _WIDE else 32  # bytes
ROWS = 4  # in a tile
PROBES = 4 if _WIDE else 2  # in a tile for batches: as many as leave every sum in a register
PADDING = 64  # probes are padded to a multiple of this many values, and rows are read that far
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
    lanes = _REGISTER // 2
    wide = ir.VectorType(_I32, lanes)
    values = builder.sext(_load(builder, row, _I8, lanes), wide), builder.sext(_load(builder, probe, _I16, lanes), wide)
    return _add_pairs(builder, builder.mul(*values))


def _differing_bits(builder: ir.IRBuilder, row: ir.Value, probe: ir.Value, mask: ir.Value) -> ir.Value:
    lanes = _REGISTER // 8
    row, probe, mask = (_load(builder, address, _I64, lanes) for address in (row, probe, mask))
    signature = ir.FunctionType(row.type, [row.type])
    count = cgutils.get_or_insert_function(builder.module, signature, f"llvm.ctpop.v{lanes}i64")
    return builder.bitcast(builder.call(count, [builder.and_(builder.xor(row, probe), mask)]), ir.VectorType(_I32, 2 * lanes))


def _tile(step: Callable[..., ir.Value], rows: int, probes: int) -> Any:
    """A function of addresses and strides in bytes, which stores the int32 sums of each probe with each row."""
    row_step, probe_step = (_REGISTER // 2, _REGISTER) if step is _products else (_REGISTER, _REGISTER)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        row, width, probe, probe_stride, mask, out, out_stride = arguments

        def moved(address: ir.Value, stride: ir.Value, count: int) -> ir.Value:
            return builder.add(address, builder.mul(stride, _I64(count)))

        zero = ir.Constant(ir.VectorType(_I32, _REGISTER // 4), None)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(rows * probes)]
        prefetch = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32]), "llvm.prefetch.p0"
        )
        steps = builder.udiv(builder.add(width, _I64(row_step - 1)), _I64(row_step))
        with cgutils.for_range(builder, steps) as loop:
            at_row, at_probe = moved(row, loop.index, row_step), moved(probe, loop.index, probe_step)
            if probes == 1 and rows > 1:  # memory is the limit, and four short streams defeat the processor's guess
                ahead = moved(moved(builder.add(row, _I64(_AHEAD)), width, rows), loop.index, rows * row_step)
                for line in range(0, rows * row_step, 64):
                    pointer = builder.inttoptr(builder.add(ahead, _I64(line)), _I8.as_pointer())
                    builder.call(prefetch, [pointer, _I32(0), _I32(3), _I32(1)])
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
