"""A whole table row as one SIMD value inside Numba kernels.

LLVM does not vectorise loops as short as a row, so rows are given an explicit vector type. The type is generic
LLVM, not an instruction set: it becomes AVX-512, AVX2, SSE or NEON code, whichever the CPU has. A row's width must
be known at compile time, so kernels take a `lanes` tuple whose *length* is the width.

A table of type HALF holds the upper 16 bits of float32 numbers, which is bfloat16. `load` widens its rows and `store`
rounds them, so every kernel takes such a table as it is, and still computes in float32.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

Lanes = tuple[bool, ...]
HALF = np.uint16

intrinsic: Any = extending.intrinsic  # untyped, as callers leave out the first argument that Numba's types show

_INDEX = ir.IntType(32)
_CACHE_LINE = 64

SATURATION = 43.0
_ROUNDER = 1.5 * 2**23 + 127  # adding it rounds a float32 to a whole number, and leaves that, biased, in the low bits
_LOG2_E = 1 / math.log(2)
_LOG_2_HEAD = 355 / 512  # so few bits that its multiples are exact
_LOG_2_REST = math.log(2) - _LOG_2_HEAD


def lanes(width: int) -> Lanes:
    return (False,) * width


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """The address of a row in a C-contiguous table of that width; the first two arguments are table and row."""
    table = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(table.data, [builder.mul(row, row.type(width))])
    return builder.bitcast(start, context.get_value_type(Vector(signature.args[0].dtype, width)).as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, vector.width), None))


def _call(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    bits = 32 if isinstance(vector.element, ir.FloatType) else 64
    kind = ir.FunctionType(vector, [vector] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}f{bits}")
    return builder.call(function, args)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The typing and code of an operation on vectors, any but one of which may be given as a scalar."""
    vector = next(kind for kind in kinds if isinstance(kind, Vector))

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in zip(args, kinds, strict=True)))

    return vector(*kinds), code


def _contiguous(table: Any) -> bool:
    return isinstance(table, types.Array) and table.layout == "C"


def _computed_in(table: Any) -> Any:
    return types.float32 if table.dtype == types.uint16 else table.dtype


def _widened(builder: Any, halves: Any) -> Any:
    bits = builder.zext(halves, ir.VectorType(_INDEX, halves.type.count))
    upper = builder.shl(bits, ir.Constant(bits.type, 16))
    return builder.bitcast(upper, ir.VectorType(ir.FloatType(), bits.type.count))


def _rounded(builder: Any, floats: Any) -> Any:
    bits = builder.bitcast(floats, ir.VectorType(_INDEX, floats.type.count))
    upper = builder.lshr(builder.add(bits, ir.Constant(bits.type, 2**15)), ir.Constant(bits.type, 16))
    return builder.trunc(upper, ir.VectorType(ir.IntType(16), bits.type.count))


@intrinsic
def load(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        held = builder.load(_row_pointer(context, builder, signature, args, len(lanes)), align=2)
        return held if table.dtype == _computed_in(table) else _widened(builder, held)

    return (Vector(_computed_in(table), len(lanes))(table, row, lanes), code) if _contiguous(table) else None


@intrinsic
def store(typing: Any, table: Any, row: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        held = args[2] if table.dtype == value.dtype else _rounded(builder, args[2])
        builder.store(held, _row_pointer(context, builder, signature, args, value.width), align=2)
        return context.get_dummy_value()

    return (types.none(table, row, value), code) if _contiguous(table) and _computed_in(table) == value.dtype else None


@intrinsic
def prefetch(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Ask for a row ahead of its use."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.bitcast(_row_pointer(context, builder, signature, args, len(lanes)), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, len(lanes) * table.dtype.bitwidth // 8, _CACHE_LINE):
            builder.call(function, [builder.gep(start, [_INDEX(offset)]), _INDEX(0), _INDEX(3), _INDEX(1)])
        return context.get_dummy_value()

    return types.none(table, row, lanes), code


@intrinsic
def zeros(typing: Any, table: Any, lanes: Any) -> Any:
    """A row of zeros, of the type that the table's rows are loaded as."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Vector(_computed_in(table), len(lanes))(table, lanes), code


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, pairwise in a fixed order."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [builder.extract_element(args[0], _INDEX(lane)) for lane in range(vector.width)]
        while len(terms) > 1:
            half = len(terms) // 2
            terms = [builder.fadd(terms[lane], terms[lane + half]) for lane in range(half)] + terms[2 * half :]
        return terms[0]

    return vector.dtype(vector), code


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _lanewise(lambda builder, *values: _call(builder, "fmuladd", *values), a, b, c)


@intrinsic
def at_least(typing: Any, a: Any, b: Any) -> Any:
    """max(a, b), keeping a NaN in `a`."""
    return _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", y, x), y, x), a, b)


@intrinsic
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """min(a, b), keeping a NaN in `a`."""
    return _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", y, x), y, x), a, b)


@intrinsic
def where_positive(typing: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above zero, and zero elsewhere."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        zero = ir.Constant(x.type, None)
        return builder.select(builder.fcmp_ordered(">", x, zero), y, zero)

    return _lanewise(emit, test, value)


@intrinsic
def where_below(typing: Any, test: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `test` is below `limit`, and `otherwise` elsewhere, as where it is NaN."""

    def emit(builder: Any, x: Any, y: Any, one: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), one, other)

    return _lanewise(emit, test, limit, then, otherwise)


@intrinsic
def magnitude(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, "fabs", x), a)


@intrinsic
def _exp(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, "exp", x), a)


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y), a, b)

    @overload(symbol)
    def _(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  (Numba compares the two signatures)
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def exp_twice(x: Any) -> Any:
    """e^(2x), with x held within SATURATION so that the result is a normal number."""
    raise TypeError("exp_twice of a row exists only inside kernels")


@intrinsic
def _low_bits_as_exponent(typing: Any, a: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        bits = builder.bitcast(x, ir.VectorType(_INDEX, x.type.count))
        return builder.bitcast(builder.shl(bits, ir.Constant(bits.type, 23)), x.type)

    return _lanewise(emit, a)


def _exp_twice_single(x: Any) -> Any:
    # LLVM would call the C library lane by lane. This is 2^n e^r, with n whole and |r| at most log(2) / 2.
    x = at_most(at_least(x, -SATURATION), SATURATION) * 2.0
    rounded = fma(x, _LOG2_E, _ROUNDER)
    n = rounded - _ROUNDER
    r = fma(n, -_LOG_2_REST, fma(n, -_LOG_2_HEAD, x))
    series = fma(fma(fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 1 / 2), r, 1.0), r, 1.0)
    return series * _low_bits_as_exponent(rounded)


def _exp_twice_double(x: Any) -> Any:
    return _exp(at_most(at_least(x, -SATURATION), SATURATION) * 2.0)


@overload(exp_twice)
def _exp_twice(x: Any) -> Any:
    return _exp_twice_single if x.dtype == types.float32 else _exp_twice_double
