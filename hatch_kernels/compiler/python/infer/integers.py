"""Python's integer operators, in 64 bits."""

from __future__ import annotations

import operator
from collections.abc import Callable

from hatch_kernels.compiler.python.infer.builder import COMPARISONS, Builder, is_const
from hatch_kernels.compiler.python.infer.context import Context
from hatch_kernels.compiler.python.infer.conversions import refuse_huge
from hatch_kernels.compiler.python.scalars import BOOL, HUGE, I64, PRODUCT, U32, U64, Type, arithmetic_type
from hatch_kernels.compiler.python.tree import Const, Value
from hatch_kernels.language.intrinsics import operators

_KINDS = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
PYTHON: dict[str, Callable[..., object]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip


def literal(value: int) -> Const:
    type = I64 if I64.low <= value <= I64.high else U64 if 0 <= value <= U64.high else HUGE
    return Const(type, value, literal=True)


def is_literal(value: Value) -> bool:
    return isinstance(value, Const) and value.literal


def widen(build: Builder, value: Value) -> Value:
    return build.resize(value, U64 if value.type.is_u64 else I64)


def binary(cx: Context, symbol: str, a: Value, b: Value) -> Value:
    build = cx.build
    if a.type is b.type is BOOL and symbol in "&|^":
        return build.integer(_KINDS[symbol], a, b)
    if is_literal(a) and is_literal(b) and _folds(symbol, a.low, b.low):
        result = PYTHON[symbol](a.low, b.low)  # exactly, as Python itself folds them
        assert isinstance(result, int)
        return literal(result)
    refuse_huge(cx, a, b)
    type = arithmetic_type(a.type, b.type)
    is_wide = PRODUCT in (a.type, b.type) or (a.type is b.type is U32 and symbol == "*")
    stays_unsigned = a.type.kind == b.type.kind == "unsigned" and symbol in ("+", "*", "|", "^")
    if type is I64 and is_wide and stays_unsigned:
        type = PRODUCT
    if symbol in ("//", "%"):
        return divide(cx, a, b)[symbol == "%"]
    if symbol in ("<<", ">>"):
        return build.resize(_shift(build, symbol, widen(build, a), build.resize(b, U64)), type)
    if symbol == "**":
        return _power(cx, a, b, type)
    return build.integer(_KINDS[symbol], build.resize(a, type), build.resize(b, type))


def _folds(symbol: str, a: int, b: int) -> bool:
    if symbol in ("**", "<<", ">>"):
        return 0 <= b <= 4096 and a.bit_length() <= 4096
    return b != 0 or symbol not in ("//", "%")


def _shift(build: Builder, symbol: str, value: Value, count: Value) -> Value:
    kind = "shl" if symbol == "<<" else "shr"
    count = build.bounded(build.select(build.compare("<", count, 64), count, 64), 0, 64)
    count = build.resize(count, value.type)
    if count.high < 64:
        return build.integer(kind, value, count)
    # Two half shifts, and not a select of zero: of that, LLVM 22 makes a PTX shift that reads only
    # the count's low 32 bits.
    half = build.integer("shr", count, 1)
    rest = build.bounded(build.integer("sub", count, half), 0, 32)
    return build.integer(kind, build.integer(kind, value, half), rest)


def _power(cx: Context, base: Value, exponent: Value, type: Type) -> Value:
    build = cx.build
    if not isinstance(exponent, Const) or exponent.value < 0:
        power: Value = cx.call(operators.integer_power, base, exponent)
        return build.resize(power, type)
    base = build.resize(base, type)
    result: Value = Const(type, 1)
    for bit in f"{exponent.value:b}":
        result = build.integer("mul", result, result)
        result = build.integer("mul", result, base) if bit == "1" else result
    return result


def divide(cx: Context, a: Value, b: Value) -> tuple[Value, Value]:
    """The floored quotient and the remainder, of the operands' true values."""
    build = cx.build
    type = arithmetic_type(a.type, b.type)
    a, b = widen(build, a), widen(build, b)
    cx.guard(build.compare("!=", b, 0), "division", "integer division by zero")
    if isinstance(b, Const) and b.value > 0 and b.value.bit_count() == 1:
        quotient = build.integer("shr", a, b.value.bit_length() - 1)
        return build.resize(quotient, type), build.resize(build.integer("and", a, b.value - 1), type)

    # On magnitudes no case overflows. A negative quotient -(x / y) floors to ~((x - 1) / y).
    a_negative, b_negative = build.compare("<", a, 0), build.compare("<", b, 0)
    x, y = _magnitude(build, a, a_negative), _magnitude(build, b, b_negative)
    negative = build.any(
        build.all(a_negative, build.negate(b_negative)), build.all(b_negative, build.compare(">", a, 0))
    )
    x = build.bounded(build.integer("sub", x, build.resize(negative, U64)), 0, x.high)
    if not cx.checks or y.high == 0:  # LLVM would take the division by zero to be unreachable
        y = build.select(build.compare("==", y, 0), 1, y)
    narrow = U32 if max(x.high, y.high) <= U32.high else U64
    x, y = build.resize(x, narrow), build.resize(y, narrow)
    quotient = build.resize(build.integer("quot", x, y), type)
    if is_const(negative, 0) and b.low >= 0:
        return quotient, build.resize(build.integer("rem", x, y), type)
    inverted = build.integer("xor", quotient, type.high if type is U64 else -1)
    quotient = build.select(negative, inverted, quotient)
    # Flooring a negative quotient leaves y - 1 - (x - 1) % y, and a remainder takes the divisor's sign.
    left = build.integer("rem", x, y)
    left = build.select(negative, build.integer("sub", build.integer("sub", y, 1), left), left)
    rest = build.resize(build.bounded(left, 0, max(y.high - 1, 0)), type)
    return quotient, build.select(b_negative, build.integer("sub", 0, rest), rest)


def _magnitude(build: Builder, value: Value, negative: Value) -> Value:
    unsigned = build.resize(value, U64)
    if value.low >= 0:
        return unsigned
    magnitude = build.select(negative, build.integer("sub", 0, unsigned), unsigned)
    return build.bounded(magnitude, 0, max(-value.low, value.high))


def compare(cx: Context, symbol: str, a: Value, b: Value) -> Value:
    """Compare true values, also between an i64 and a u64."""
    build = cx.build
    if HUGE in (a.type, b.type):  # it is beyond anything that the other can be
        return Const(BOOL, COMPARISONS[symbol](a.low, b.low))
    for type in (I64, U64):
        if all(type.holds(value.low, value.high) for value in (a, b)):
            return build.compare(symbol, build.resize(a, type), build.resize(b, type))
    signed, if_negative = (
        (b, COMPARISONS[symbol](0, -1)) if a.type.is_u64 else (a, COMPARISONS[symbol](-1, 0))
    )
    unsigned = build.compare(symbol, build.resize(a, U64), build.resize(b, U64))
    return build.select(build.compare("<", signed, 0), Const(BOOL, if_negative), unsigned)


def unary(cx: Context, symbol: str, value: Value) -> Value:
    if symbol == "~" and value.type is BOOL:
        return cx.build.negate(value)  # as in NumPy and Numba
    if is_literal(value):
        return literal({"+": value.low, "-": -value.low, "~": ~value.low}[symbol])
    refuse_huge(cx, value)
    value = cx.build.resize(value, arithmetic_type(value.type, value.type))
    if symbol == "+":
        return value
    return cx.build.integer("sub", 0 if symbol == "-" else U64.high if value.type is U64 else -1, value)


def as_i64(cx: Context, value: Value, what: str) -> Value:
    """For a count or a position, where wrapping would silently change the meaning."""
    refuse_huge(cx, value)
    if value.type.is_u64:
        cx.guard(cx.build.compare("<=", value, I64.high), "value", f"{what} does not fit in an i64")
    return cx.build.resize(value, I64)
