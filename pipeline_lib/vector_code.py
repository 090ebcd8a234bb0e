"""Pieces of portable LLVM vector code, for the innermost loops that numba cannot be talked into.

Left to itself, LLVM widens integers to 32 bits before it multiplies. Spelling out the pairwise multiply-and-add lets it
use the processor's 16-bit instruction for it, where there is one. The sums are integers, so all processors agree.
"""

from llvmlite import ir
from numba import config
from numba.core import cgutils, codegen

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
WIDE = "+avx512bw" in _FEATURES  # 32 registers of 64 bytes
_HAS_AVX2 = "+avx2" in _FEATURES
REGISTER = 64 if WIDE else 32  # bytes
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32 = ir.FloatType()


def moved(builder: ir.IRBuilder, address: ir.Value, stride: ir.Value, count: int) -> ir.Value:
    return builder.add(address, builder.mul(stride, I64(count)))


def load(builder: ir.IRBuilder, address: ir.Value, element: ir.Type, lanes: int) -> ir.Value:
    return builder.load(builder.inttoptr(address, ir.VectorType(element, lanes).as_pointer()), align=1)


def store(builder: ir.IRBuilder, address: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, builder.inttoptr(address, vector.type.as_pointer()), align=1)


def pick(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int] | range) -> ir.Value:
    """Some lanes of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def add_pairs(builder: ir.IRBuilder, first: ir.Value, second: ir.Value | None = None) -> ir.Value:
    """Add neighbouring lanes of one vector, or of two laid end to end."""
    count = first.type.count * (1 if second is None else 2)
    even, odd = (pick(builder, first, second or first, range(start, count, 2)) for start in (0, 1))
    return builder.add(even, odd)


def pair_products(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """Multiply two registers of 16-bit integers, and add neighbouring products in 32 bits."""
    lanes = first.type.count
    if _HAS_AVX2:  # the pattern below is not recognised once an operand is a broadcast
        name = "llvm.x86.avx512.pmaddw.d.512" if WIDE else "llvm.x86.avx2.pmadd.wd"
        return call(builder, name, ir.VectorType(I32, lanes // 2), first, second)
    wide = ir.VectorType(I32, lanes)
    return add_pairs(builder, builder.mul(builder.sext(first, wide), builder.sext(second, wide)))


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.inttoptr(address, I8.as_pointer()), I32(0), I32(3), I32(1))
