"""Python's integer operators: in 64 bits, or in 65 where unsigned values call for it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeGuard

from hatch_kernels.compiler.frontends.python.infer import wide
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.conversions import convert, refuse_huge
from hatch_kernels.compiler.frontends.python.infer.promotion import from_u32, inherit, type_of
from hatch_kernels.compiler.frontends.python.infer.values import Integer, Item, Real, Wide
from hatch_kernels.compiler.frontends.python.infer.wide import low_bits
from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import COMPARISONS, Builder, bounds_of, is_const
from hatch_kernels.compiler.ir.tree import Const, Value
from hatch_kernels.compiler.ir.types import BOOL, HUGE, I64, U32, U64, Type, arithmetic_type
from hatch_kernels.language.intrinsics import operators
from hatch_kernels.manifest import MAX_EXTENT

_OPCODES = {"+": ops.ADD, "-": ops.SUB, "*": ops.MUL, "&": ops.AND, "|": ops.OR, "^": ops.XOR}
PYTHON: dict[str, Callable[..., object]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip


def literal(value: int) -> Const:
    type = I64 if I64.low <= value <= I64.high else U64 if 0 <= value <= U64.high else HUGE
    return Const(type, value, literal=True)


def is_literal(value: Real) -> TypeGuard[Const]:
    return isinstance(value, Const) and value.literal


def widen(build: Builder, value: Value) -> Value:
    return build.resize(value, U64 if value.type.is_u64 else I64)


def binary(cx: Context, symbol: str, a: Integer, b: Integer) -> Integer:
    build = cx.build
    if isinstance(a, Value) and isinstance(b, Value) and a.type is b.type is BOOL and symbol in "&|^":
        return build.integer(_OPCODES[symbol], a, b)
    if is_literal(a) and is_literal(b) and _folds(symbol, a.low, b.low):
        folded = PYTHON[symbol](a.low, b.low)  # exactly, as Python itself folds them
        assert isinstance(folded, int)
        return literal(folded)
    refuse_huge(cx, a, b)
    type = arithmetic_type(type_of(a), type_of(b))
    if symbol in ("//", "%"):
        result: Integer = divide(cx, a, b)[symbol == "%"]
    elif symbol == "**":
        result = _power(cx, a, b, type)
    elif symbol in ("<<", ">>"):
        result = (_shift_left if symbol == "<<" else _shift_right)(cx, a, _shift_count(build, b), type)
    elif type is I64 and _needs_65_bits(cx, _OPCODES[symbol], a, b):
        result = _narrowest(wide.binary(build, _OPCODES[symbol], a, b))
    else:
        result = build.integer(
            _OPCODES[symbol], build.resize(low_bits(a), type), build.resize(low_bits(b), type)
        )
    return inherit(cx, result, a, b)


def _needs_65_bits(cx: Context, opcode: ops.Opcode, a: Integer, b: Integer) -> bool:
    """Other arithmetic wraps as an i64: by their bounds alone, most products of sizes could overflow."""
    if isinstance(a, Wide) or isinstance(b, Wide):
        return True
    origins = [from_u32(cx, a), from_u32(cx, b)]
    if not any(origins):
        return False
    low, high = bounds_of(opcode, I64, (a.low, a.high), (b.low, b.high))
    if I64.holds(low, high):
        return False
    if U64.holds(low, high):
        return True
    if opcode is not ops.MUL:
        return False
    # Neither a constant nor a size is likely to be as large as a u32, but any other factor may be.
    could_be_large = [not isinstance(x, Const) and x.high > MAX_EXTENT for x in (a, b)]
    is_bounded = all(max(-x.low, x.high) < I64.high for x in (a, b)) and max(-low, high) <= U64.high
    return is_bounded or all(map(operator.or_, origins, could_be_large))


def _narrowest(number: Wide) -> Integer:
    return number.bits if number.bits.low >= 0 and is_const(number.negative, 0) else number


def _signed(build: Builder, bits: Value, negative: Value, type: Type, fits: bool) -> Integer:
    """The result of an operation in the type, which `fits` an i64 or may not."""
    if type is U64:
        return bits if is_const(negative, 0) else Wide(build.resize(bits, I64), negative)
    return build.resize(bits, I64) if fits else _narrowest(Wide(build.resize(bits, I64), negative))


def _folds(symbol: str, a: int, b: int) -> bool:
    if symbol in ("**", "<<", ">>"):
        return 0 <= b <= 4096 and a.bit_length() <= 4096
    return b != 0 or symbol not in ("//", "%")


def _shift_count(build: Builder, number: Integer) -> Value:
    """From 0 to 64, which stands for any count that is out of range."""
    count = wide.unsigned(build, wide.saturated(build, number) if isinstance(number, Wide) else number)
    return build.bounded(build.select(build.compare("<", count, 64), count, 64), 0, min(count.high, 64))


def _shift(build: Builder, opcode: ops.Opcode, value: Value, count: Value) -> Value:
    return build.integer(opcode, value, build.resize(count, value.type))


def _shift_left(cx: Context, number: Integer, count: Value, type: Type) -> Integer:
    build = cx.build
    bits = build.resize(_shift(build, ops.SHL, widen(build, low_bits(number)), count), type)
    if type is U64:
        return bits
    if isinstance(number, Value):
        is_packed = number.low >= 0 and number.high <= U32.high and number.high << count.high <= U64.high
        fits = I64.holds(number.low << count.high, number.high << count.high)
        if fits or not (is_packed or (from_u32(cx, number) and count.low >= 31)):
            return bits
    return _narrowest(Wide(bits, build.all(wide.is_negative(build, number), build.compare("!=", bits, 0))))


def _shift_right(cx: Context, number: Integer, count: Value, type: Type) -> Integer:
    build = cx.build
    if isinstance(number, Value):
        bits = _shift(build, ops.SHR, widen(build, number), count)
        return _signed(build, build.resize(bits, type), wide.is_negative(build, number), type, fits=True)
    ones = build.select(number.negative, Const(U64, U64.high), 0)
    shifted = _shift(build, ops.SHR, build.integer(ops.XOR, wide.unsigned(build, number), ones), count)
    return _signed(build, build.integer(ops.XOR, shifted, ones), number.negative, type, fits=count.low > 0)


def _power(cx: Context, base: Integer, exponent: Integer, type: Type) -> Integer:
    if not isinstance(exponent, Const) or exponent.value < 0:
        result: Integer = cx.call(operators.integer_power, base, exponent)
        return result if isinstance(result, Wide) and type is I64 else convert(cx, result, type)
    result = Const(type, 1)
    for bit in f"{exponent.value:b}":
        result = binary(cx, "*", result, result)
        result = binary(cx, "*", result, base) if bit == "1" else result
    return result


def divide(cx: Context, a: Integer, b: Integer) -> tuple[Item, Item]:
    """The floored quotient and the remainder, of the operands' true values."""
    build = cx.build
    type = arithmetic_type(type_of(a), type_of(b))
    a, b = (widen(build, x) if isinstance(x, Value) else x for x in (a, b))
    cx.guard(build.compare("!=", low_bits(b), 0), "division", "integer division by zero")
    if isinstance(b, Const) and b.value > 0 and b.value.bit_count() == 1:
        rest = build.integer(ops.AND, build.resize(low_bits(a), type), b.value - 1)
        return _shift_right(cx, a, Const(U64, b.value.bit_length() - 1), type), rest

    if type is I64 and isinstance(a, Value) and isinstance(b, Value):
        if not cx.checks or is_const(b, 0):  # LLVM would take the division by zero to be unreachable
            b = build.select(build.compare("==", b, 0), 1, b)
        pair = (ops.QUOT, ops.REM) if min(a.low, b.low) >= 0 else (ops.FLOOR_DIV, ops.MOD)
        return build.integer(pair[0], a, b), build.integer(pair[1], a, b)

    # On magnitudes no case overflows. A negative quotient -(x / y) floors to ~((x - 1) / y).
    a_negative, b_negative = wide.is_negative(build, a), wide.is_negative(build, b)
    x, y = wide.magnitude(build, a, a_negative), wide.magnitude(build, b, b_negative)
    a_positive = compare(cx, ">", a, literal(0))
    negative = build.any(build.all(a_negative, build.negate(b_negative)), build.all(b_negative, a_positive))
    x = build.bounded(build.integer(ops.SUB, x, build.resize(negative, U64)), 0, x.high)
    if not cx.checks or y.high == 0:
        y = build.select(build.compare("==", y, 0), 1, y)
    size = build.integer(ops.QUOT, x, y)
    quotient = build.resize(size, type)
    if is_const(negative, 0) and is_const(b_negative, 0):
        rest = build.resize(build.integer(ops.REM, x, y), type)
    else:
        inverted = build.integer(ops.XOR, quotient, type.high if type is U64 else -1)
        quotient = build.select(negative, inverted, quotient)
        # Flooring a negative quotient leaves y - 1 - (x - 1) % y, and a remainder takes the divisor's sign.
        left = build.integer(ops.REM, x, y)
        left = build.select(negative, build.integer(ops.SUB, build.integer(ops.SUB, y, 1), left), left)
        rest = build.resize(build.bounded(left, 0, max(y.high - 1, 0)), type)
        rest = build.select(b_negative, build.integer(ops.SUB, 0, rest), rest)
    rest_negative = build.all(b_negative, build.compare("!=", rest, 0))
    return (
        _signed(build, quotient, negative, type, fits=size.high <= I64.high),
        _signed(build, rest, rest_negative, type, fits=isinstance(b, Value)),
    )


def compare(cx: Context, symbol: str, a: Integer, b: Integer) -> Value:
    """Compare true values, also between an i64 and a u64."""
    build = cx.build
    if HUGE in (type_of(a), type_of(b)) and not _has_room(a, b) and not _has_room(b, a):
        # It is beyond anything that the other can be.
        return Const(BOOL, COMPARISONS[symbol](*(x.low if isinstance(x, Value) else 0 for x in (a, b))))
    if isinstance(a, Value) and isinstance(b, Value):
        for type in (I64, U64):
            if all(type.holds(value.low, value.high) for value in (a, b)):
                return build.compare(symbol, build.resize(a, type), build.resize(b, type))
    return wide.compare(build, symbol, a, b)


def _has_room(number: Integer, constant: Integer) -> bool:
    return isinstance(number, Wide) and isinstance(constant, Const) and -(2**64) <= constant.value < 0


def unary(cx: Context, symbol: str, value: Integer) -> Integer:
    if isinstance(value, Value) and symbol == "~" and value.type is BOOL:
        return cx.build.negate(value)  # as in NumPy and Numba
    if is_literal(value):
        return literal({"+": value.low, "-": -value.low, "~": ~value.low}[symbol])
    refuse_huge(cx, value)
    if symbol == "+":
        return value if isinstance(value, Wide) else inherit(cx, widen(cx.build, value), value)
    return binary(cx, "-", Const(I64, 0 if symbol == "-" else -1), value)


def exact(cx: Context, number: Integer) -> Integer:
    """What `int` gives: unlike a cast to i64, it keeps the value."""
    if isinstance(number, Wide) or is_literal(number):
        return number
    return convert(cx, number, I64) if number.high <= I64.high else wide.as_wide(cx.build, number)


def as_i64(cx: Context, value: Integer, what: str) -> Value:
    """For a count or a position, where wrapping would silently change the meaning."""
    refuse_huge(cx, value)
    build = cx.build
    bits = build.resize(low_bits(value), I64)
    if isinstance(value, Wide):
        cx.guard(wide.fits_i64(build, value), "value", f"{what} does not fit in an i64")
    elif value.type.is_u64:
        cx.guard(build.compare("<=", value, I64.high), "value", f"{what} does not fit in an i64")
    return bits
