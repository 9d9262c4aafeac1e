"""Casts between numbers, and the truth of a value."""

from __future__ import annotations

import operator

from hatch_kernels.compiler.frontends.python.infer import merged_constants, wide
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.promotion import inherit, is_small_constant, type_of
from hatch_kernels.compiler.frontends.python.infer.values import (
    NONE,
    Complex,
    Item,
    Maybe,
    Mixed,
    Real,
    Wide,
    describe,
    is_integer,
    is_number,
    is_text,
    like,
)
from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import FALSE
from hatch_kernels.compiler.ir.tree import Const, Value
from hatch_kernels.compiler.ir.types import (
    BOOL,
    BY_NAME,
    COMPLEX_PARTS,
    F16,
    F32,
    F64,
    HUGE,
    I64,
    WEAK,
    Type,
    arithmetic_type,
)
from hatch_kernels.language.intrinsics import halves
from hatch_kernels.language.rounding import to_float, to_integer
from hatch_kernels.manifest import Scalar


def convert(cx: Context, value: Real, type: Type) -> Value:
    """Integers wrap, floats round, and a float that becomes an integer saturates."""
    if type is BOOL:
        return truth(cx, value)
    if isinstance(value, Mixed):
        result = convert(cx, value.rounded, type)
        agrees = type is value.rounded.type or (type in (I64, F64, WEAK) and rounds_exactly(value))
        for case in reversed([] if agrees else value.cases):
            result = cx.build.select(case.is_set, convert(cx, case.item, type), result)
        return result
    if isinstance(value, Wide):
        if type.is_integer:
            return inherit(cx, cx.build.resize(value.bits, type), value)
        size = convert(cx, wide.magnitude(cx.build, value, value.negative), type)
        return cx.build.select(value.negative, negate(cx, size), size)
    source = value.type
    if source is type:
        return value
    if source.is_integer and type.is_integer:
        return inherit(cx, cx.build.resize(value, type), value)
    if isinstance(value, Const):
        return Const(type, (to_float if type.is_float else to_integer)(value.value, type.name))
    if rounded := cx.roundings.get(value):
        return convert(cx, rounded, type)  # so infinities and NaNs survive math.floor
    if source.is_half:
        widened = cx.call(halves.widen_f16 if source is F16 else halves.widen_bf16, value)
        return convert(cx, widened, type)
    if type.is_half:
        inexact = max(-value.low, value.high) > 2**24 if source.is_integer else source.bits == 64
        single = cx.call(halves.round_to_odd, value) if inexact else convert(cx, value, F32)
        half: Value = cx.call(halves.round_to_f16 if type is F16 else halves.round_to_bf16, single)
        return half
    return cx.build.emit(ops.CONVERT, type, value)


def rounds_exactly(number: Mixed) -> bool:
    """Whether it is an f32 with the number's value on every path, as after `max(x, 0)`."""
    return number.rounded.type is F32 and all(is_small_constant(case.item) for case in number.cases)


def negate(cx: Context, real: Value) -> Value:
    if isinstance(real, Const):
        return Const(real.type, -real.value)
    value = convert(cx, real, F32) if real.type.is_half else real
    result = convert(cx, cx.build.emit(ops.NEG, value.type, value), real.type)
    merged_constants.follow(cx, "*", operator.mul, real, Const(WEAK, -1.0), result)
    return result


def truth(cx: Context, item: Item) -> Value:
    if isinstance(item, Wide):
        return truth(cx, item.bits)
    if isinstance(item, Mixed):
        result = truth(cx, item.rounded)
        for case in reversed(item.cases):
            result = cx.build.select(case.is_set, truth(cx, case.item), result)
        return result
    if isinstance(item, Value):
        if item.type is BOOL:
            return item
        return cx.build.compare("!=", convert(cx, item, F32) if item.type.is_half else item, 0)
    if isinstance(item, Complex):
        return cx.build.any(truth(cx, item.real), truth(cx, item.imag))
    if isinstance(item, tuple) or is_text(item):
        return Const(BOOL, bool(item if isinstance(item, tuple) else item.object))
    if isinstance(item, Maybe):
        return cx.build.all(item.is_set, truth(cx, item.item))
    if item == NONE:
        return FALSE
    raise cx.error(f"{describe(item)} is neither true nor false", "test a number, or compare two")


def from_parts(cx: Context, real: Real, imag: Real) -> Complex:
    """A complex number as wide as its parts. Integers make Python's own."""
    part = arithmetic_type(type_of(real), type_of(imag))
    part = WEAK if part.is_integer else F32 if part.is_half else part
    return Complex(convert(cx, real, part), convert(cx, imag, part))


def as_complex(cx: Context, number: Item, part: Type) -> Complex:
    real, imag = (number.real, number.imag) if isinstance(number, Complex) else (number, Const(WEAK, 0.0))
    return Complex(convert(cx, real, part), convert(cx, imag, part))


def cast(cx: Context, item: Item, scalar: Scalar) -> Item:
    """What a cast or a store does."""
    if not is_number(item):
        raise cx.error(
            f"{describe(item)} cannot become {scalar.name}", "only a number can be cast or stored here"
        )
    if scalar.name in COMPLEX_PARTS:
        return as_complex(cx, item, COMPLEX_PARTS[scalar.name])
    if scalar.name == "bool":
        return truth(cx, item)
    if isinstance(item, Complex):
        raise cx.error(f"a complex number cannot become {scalar.name}", "take its .real, its .imag or abs()")
    return convert(cx, item, BY_NAME[scalar.name])


def cast_argument(cx: Context, item: Item, scalar: Scalar, what: str) -> Item:
    """A cast that the user did not write out, and so must not drop a fraction."""
    if not is_number(item) or (scalar.name[0] in "iu" and not is_integer(item)):
        advice = "cast it with int() if that is what you mean" if is_number(item) else "give a number"
        raise cx.error(f"{what} is {scalar.name}, but this is {describe(item)}", advice)
    return cast(cx, item, scalar)


def refuse_huge(cx: Context, *items: Item) -> None:
    for item in items:
        if isinstance(item, Const) and item.type is HUGE:
            advice = "cast it, as in u64(...) or float(...)"
            raise cx.error(f"the constant {item.value:#x} does not fit in 64 bits", advice)


def as_variable(cx: Context, item: Item) -> Item:
    """What a value becomes when it is given a name."""
    if isinstance(item, tuple):
        cx.spend(len(item) / 8)
        return like(item, [as_variable(cx, part) for part in item])
    if isinstance(item, Maybe):
        return Maybe(as_variable(cx, item.item), item.is_set)
    return Const(item.type, item.value) if isinstance(item, Const) and item.literal else item
