"""An explicit vector of float32 for numba kernels.

Left to itself, LLVM keeps no block of accumulators in registers and cannot vectorise `exp`. A `Vector`
holds `WIDTH` floats, which LLVM lays over whatever registers the processor has. Vectors support
`+ - * /` with each other and with scalars. Loads and stores take a flat element offset from the start
of an array and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from .compiling import compiled

#: Four vectors of accumulators fill half the registers with AVX-512 or AVX2.
WIDTH = 64 if binding.get_host_cpu_features().get("avx512f") else 16
#: Side of the square that `transpose` moves.
SQUARE = 16
#: Entries in a table of `lookup`.
TABLE = 16

# Callers leave out an intrinsic's first argument, which a type checker cannot know.
intrinsic: Any = extending.intrinsic

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


Vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


@compiled
def zeros(size: int) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    array = np.zeros(size + 16, np.float32)
    start = np.intp(-array.ctypes.data % 64) // 4
    return array[start : start + size]


def _lanes(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def _constant(value: float) -> Any:
    return ir.Constant(_VECTOR, [value] * WIDTH)


def _spread(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == Vector:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, _lanes([0] * WIDTH))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    element = context.get_data_type(array_type.dtype)
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(element, count).as_pointer())


def _read(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int) -> Any:
    raw = builder.load(_address(context, builder, array_type, array, offset, count), align=1)
    floats = ir.VectorType(_FLOAT, count)
    if isinstance(array_type.dtype, types.Integer):
        return (builder.sitofp if array_type.dtype in types.signed_domain else builder.uitofp)(raw, floats)
    return raw if array_type.dtype == types.float32 else builder.fptrunc(raw, floats)


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, operands)


def _lanewise(emit: Callable[..., Any], *operand_types: Any) -> tuple[Any, Any]:
    """Signature and code of an operation whose scalar operands are first spread over all lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return Vector(*operand_types), codegen


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`WIDTH` consecutive elements of any real dtype, as floats."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(context, builder, array, args[0], args[1], WIDTH)

    return Vector(array, types.intp), codegen


@intrinsic
def broadcast(_: Any, array: Any, offset: Any) -> Any:
    """One element in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = _read(context, builder, array, args[0], args[1], 1)
        return builder.shuffle_vector(single, single, _lanes([0] * WIDTH))

    return Vector(array, types.intp), codegen


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector to a float32 array."""
    if array.dtype != types.float32:
        return None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], WIDTH), align=1)

    return types.void(array, types.intp, Vector), codegen


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an element's cache line. An offset outside the array is harmless."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, array, args[0], args[1], 1), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp), codegen


@intrinsic
def transpose(_: Any, source: Any, start: Any, step: Any, target: Any, to: Any, stride: Any) -> Any:
    """Copy a square of side `SQUARE`, rows `step` apart, to float32 columns with rows `stride` apart."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def offsets(first: Any, gap: Any) -> list[Any]:
            return [builder.add(first, builder.mul(gap, gap.type(n))) for n in range(SQUARE)]

        half = SQUARE // 2
        rows = [_read(context, builder, source, args[0], at, SQUARE) for at in offsets(args[1], args[2])]
        zips = [_lanes([base + n // 2 + n % 2 * SQUARE for n in range(SQUARE)]) for base in (0, half)]
        for _ in range(SQUARE.bit_length() - 1):
            rows = [builder.shuffle_vector(rows[n], rows[n + half], z) for n in range(half) for z in zips]
        for row, at in zip(rows, offsets(args[4], args[5]), strict=True):
            builder.store(row, _address(context, builder, target, args[3], at, SQUARE), align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), codegen


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with one value in every lane."""
    return _lanewise(lambda builder, a: a, value)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""
    return _lanewise(lambda builder, *operands: _llvm(builder, "fmuladd", *operands), a, b, c)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, value: _llvm(builder, "fabs", value), a)


@intrinsic
def square_root(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, value: _llvm(builder, "sqrt", value), a)


@intrinsic
def either_bit(_: Any, a: Any, b: Any) -> Any:
    """The bitwise or of two vectors whose lanes hold bits, and not numbers."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.bitcast(
            builder.or_(builder.bitcast(left, _INTS), builder.bitcast(right, _INTS)), _VECTOR
        )

    return _lanewise(emit, a, b)


@intrinsic
def first_clear_bit(_: Any, a: Any) -> Any:
    """The place of the lowest bit that is 0, as a number."""

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(value, _INTS)
        alone = builder.and_(builder.add(bits, _lanes([1] * WIDTH)), builder.not_(bits))
        # That is a power of two, whose exponent as a float is the place.
        exponent = builder.lshr(builder.bitcast(builder.sitofp(alone, _VECTOR), _INTS), _lanes([23] * WIDTH))
        return builder.sitofp(builder.sub(exponent, _lanes([127] * WIDTH)), _VECTOR)

    return _lanewise(emit, a)


@intrinsic
def lookup(_: Any, table: Any, offset: Any, index: Any) -> Any:
    """For each lane's whole number under `TABLE`, that entry of the float32 table at `offset`."""

    def shuffled(builder: Any, entries: Any, places: Any) -> Any:
        # LLVM turns this pattern into one permutation, if it is as wide as a register.
        result = ir.Constant(entries.type, ir.Undefined)
        for lane in map(_INT, range(entries.type.count)):
            entry = builder.extract_element(entries, builder.extract_element(places, lane))
            result = builder.insert_element(result, entry, lane)
        return result

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = TABLE if WIDTH == 64 else TABLE // 2  # the floats in a register
        entries = _read(context, builder, table, args[0], args[1], TABLE)
        places = builder.fptosi(args[2], _INTS)
        within = builder.and_(places, _lanes([size - 1] * WIDTH))
        result = None
        for first in range(0, TABLE, size):
            some = builder.shuffle_vector(entries, entries, _lanes(range(first, first + size)))
            parts = []
            for lane in range(0, WIDTH, size):
                wanted = builder.shuffle_vector(within, within, _lanes(range(lane, lane + size)))
                parts.append(shuffled(builder, some, wanted))
            while len(parts) > 1:
                both = _lanes(range(2 * parts[0].type.count))
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [builder.shuffle_vector(left, right, both) for left, right in pairs]
            here = builder.icmp_signed(">=", places, _lanes([first] * WIDTH))
            result = parts[0] if result is None else builder.select(here, parts[0], result)
        return result

    return Vector(table, types.intp, Vector), codegen


def _chooser(comparison: str) -> Any:
    @intrinsic
    def choose(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        def emit(builder: Any, left: Any, right: Any, yes: Any, no: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, left, right), yes, no)

        return _lanewise(emit, a, b, then, otherwise)

    return choose


#: `if_equal(a, b, then, otherwise)` and `if_greater(...)` choose by lane. A NaN compares false.
if_equal = _chooser("==")
if_greater = _chooser(">")


@intrinsic
def any_greater(_: Any, a: Any, b: Any) -> Any:
    """Whether `a > b` in any lane."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", left, right), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), _lanewise(emit, a, b)[1]


@intrinsic
def exp2(_: Any, a: Any) -> Any:
    """`2 ** a` within 4 parts in a million, for `a` up to 127.

    Anything under -60, and NaN, counts as -60, so that products stay clear of slow subnormal numbers.
    """

    def emit(builder: Any, x: Any) -> Any:
        x = builder.select(builder.fcmp_ordered(">", x, _constant(-60.0)), x, _constant(-60.0))
        # Adding 1.5 * 2**23 rounds to a whole number, which then stands in the low bits.
        rounded = builder.fadd(x, _constant(1.5 * 2**23))
        fraction = builder.fsub(x, builder.fsub(rounded, _constant(1.5 * 2**23)))
        value = _constant(0.00958285)
        for coefficient in (0.05590643, 0.24024099, 0.69312419, 1.0):
            value = _llvm(builder, "fmuladd", value, fraction, _constant(coefficient))
        exponent = builder.shl(builder.bitcast(rounded, _INTS), _lanes([23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _VECTOR)

    return _lanewise(emit, a)


@intrinsic
def log2(_: Any, a: Any) -> Any:
    """The base-2 logarithm of a positive number, within 2 millionths. That of 0 is -127."""

    def emit(builder: Any, x: Any) -> Any:
        # The bits of the root of a half, so that the mantissa lies on both sides of 1.
        bits = builder.bitcast(x, _INTS)
        exponent = builder.ashr(builder.sub(bits, _lanes([0x3F3504F3] * WIDTH)), _lanes([23] * WIDTH))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _lanes([23] * WIDTH))), _VECTOR)
        ratio = builder.fdiv(builder.fsub(mantissa, _constant(1.0)), builder.fadd(mantissa, _constant(1.0)))
        square = builder.fmul(ratio, ratio)
        series = _constant(2 / 5 / math.log(2))
        for coefficient in (2 / 3, 2):
            series = _llvm(builder, "fmuladd", series, square, _constant(coefficient / math.log(2)))
        return _llvm(builder, "fmuladd", series, ratio, builder.sitofp(exponent, _VECTOR))

    return _lanewise(emit, a)


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right), a, b)

    def implement(a: Any, b: Any) -> Any:
        def call(a: Any, b: Any) -> Any:
            return apply(a, b)

        return call if Vector in (a, b) else None

    for function in operators:
        overload(function)(implement)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")
