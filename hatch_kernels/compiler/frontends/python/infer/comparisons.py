"""Comparisons of any two items. An integer is never rounded to compare it with a float."""

from __future__ import annotations

from hatch_kernels.compiler.frontends.python.infer import flow, integers, wide
from hatch_kernels.compiler.frontends.python.infer.arithmetic import advice, float_type, working
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.conversions import rounds_exactly
from hatch_kernels.compiler.frontends.python.infer.promotion import is_small_constant
from hatch_kernels.compiler.frontends.python.infer.values import (
    NONE,
    Complex,
    DType,
    Integer,
    Item,
    Mixed,
    Real,
    Static,
    Wide,
    describe,
    is_integer,
    is_number,
)
from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import COMPARISONS
from hatch_kernels.compiler.ir.tree import Const, Value
from hatch_kernels.compiler.ir.types import BOOL, F32, F64, I32, I64, U32, U64
from hatch_kernels.language.intrinsics import directed
from hatch_kernels.language.rounding import exact_integers

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def compare(cx: Context, symbol: str, a: Item, b: Item) -> Value:
    build = cx.build
    if isinstance(a, Real) and isinstance(b, Real):
        return _reals(cx, symbol, a, b)
    if symbol == "!=":
        return build.negate(_equal(cx, a, b))
    if symbol == "==":
        return _equal(cx, a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        result = build.compare(symbol, integers.literal(len(a)), len(b))
        for x, y in reversed(list(zip(a, b, strict=False))):
            result = build.select(compare(cx, "==", x, y), result, compare(cx, symbol, x, y))
        return result
    raise cx.error(f"'{symbol}' cannot compare {describe(a)} with {describe(b)}", advice(a, b))


def _reals(cx: Context, symbol: str, a: Real, b: Real) -> Value:
    if isinstance(a, Mixed):
        if a.rounds_against(b) and (a.integer == NONE or isinstance(a.integer.item, Const)):
            return _reals(cx, symbol, a.rounded, b)
        if isinstance(b, Const) and is_small_constant(b) and rounds_exactly(a):
            return _reals(cx, symbol, a.rounded, b)
        result: Value = flow.by_case(cx, a, lambda case: _reals(cx, symbol, case, b))
        return result
    if isinstance(b, Mixed) or (is_integer(b) and not is_integer(a)):
        return _reals(cx, _MIRRORED[symbol], b, a)
    if is_integer(b):
        return integers.compare(cx, symbol, a, b)
    assert isinstance(b, Value)
    if is_integer(a):
        return _integer_with_float(cx, symbol, a, b)
    assert isinstance(a, Value)
    type = float_type(a, b)
    return cx.build.compare(symbol, working(cx, a, type), working(cx, b, type))


def _integer_with_float(cx: Context, symbol: str, whole: Integer, real: Value) -> Value:
    build, type = cx.build, real.type
    if isinstance(whole, Const) and isinstance(real, Const) and type.is_weak:
        return Const(BOOL, COMPARISONS[symbol](whole.value, real.value))
    if isinstance(whole, Const) and type.bits < 64:  # NumPy rounds a Python constant, so a sentinel is found
        return build.compare(symbol, working(cx, whole, type), working(cx, real, type))
    if isinstance(whole, Wide):
        size, real = wide.magnitude(build, whole, whole.negative), working(cx, real, type)
        below = _integer_with_float(cx, _MIRRORED[symbol], size, build.emit(ops.NEG, real.type, real))
        return build.select(whole.negative, below, _integer_with_float(cx, symbol, size, real))
    rounded = cx.roundings.get(whole)
    type = F64 if type.bits == 64 or (rounded and rounded.type.bits == 64) else F32
    real, limit = working(cx, real, type), exact_integers(type.name)
    is_small = isinstance(real, Const) and abs(real.value) < limit  # so no integer is rounded past it
    if rounded or is_small or max(-whole.low, whole.high) <= limit or whole.type.bits > 64:
        return build.compare(symbol, working(cx, whole, type), real)

    # The floats on either side of the integer decide it. They are the same if it needs no rounding.
    whole = build.resize(whole, next(t for t in (I32, U32, I64, U64) if t.holds(whole.low, whole.high)))
    below, above = (cx.call(directed.to_float, whole, real, Const(BOOL, up)) for up in (False, True))
    if symbol in ("==", "!="):
        equal = build.all(build.compare("==", below, real), build.compare("==", above, real))
        return equal if symbol == "==" else build.negate(equal)
    return build.compare(symbol, below if symbol in ("<", ">=") else above, real)


def _equal(cx: Context, a: Item, b: Item) -> Value:
    if is_number(a) and is_number(b):
        a, b = ((x.real, x.imag) if isinstance(x, Complex) else (x, integers.literal(0)) for x in (a, b))
    if isinstance(a, tuple) and isinstance(b, tuple):
        if len(a) != len(b):
            return Const(BOOL, False)
        return cx.build.all(*(compare(cx, "==", x, y) for x, y in zip(a, b, strict=True)))
    if isinstance(a, Static | DType) and isinstance(b, Static | DType) and type(a) is type(b):
        return Const(BOOL, a == b)
    if Static(None) in (a, b):
        return Const(BOOL, False)
    raise cx.error(
        f"{describe(a)} cannot be compared with {describe(b)}", "compare numbers, or tuples of them"
    )
