"""Appends operations to the typed tree, folding constants and tracking each integer's bounds."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.ops import Opcode
from hatch_kernels.compiler.ir.tree import Body, Call, Const, Op, Place, Result, Value
from hatch_kernels.compiler.ir.types import BOOL, I64, POINTER, VOID, Type
from hatch_kernels.language.rounding import to_integer

TRUE: Value = Const(BOOL, 1)
FALSE: Value = Const(BOOL, 0)

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_FOLDS: dict[Opcode, Callable[[int, int], int]] = {
    ops.ADD: operator.add, ops.SUB: operator.sub, ops.MUL: operator.mul, ops.QUOT: operator.floordiv,
    ops.REM: operator.mod, ops.AND: operator.and_, ops.OR: operator.or_, ops.XOR: operator.xor,
    ops.SHL: operator.lshift, ops.SHR: operator.rshift, ops.FLOOR_DIV: operator.floordiv,
    ops.MOD: operator.mod,
}  # fmt: skip
_NEUTRAL = {ops.ADD: 0, ops.SUB: 0, ops.OR: 0, ops.XOR: 0, ops.SHL: 0, ops.SHR: 0, ops.MUL: 1, ops.QUOT: 1}


def index(value: Value | int) -> Value:
    return Const(I64, value) if isinstance(value, int) else value


def is_const(value: object, number: int) -> bool:
    return isinstance(value, Const) and value.value == number


def _paired(a: Value | int, b: Value | int) -> tuple[Value, Value]:
    """A plain number takes the other operand's type."""
    if isinstance(b, int):
        a = index(a)
        return a, Const(a.type, b)
    return Const(b.type, a) if isinstance(a, int) else a, b


class Builder:
    def __init__(self, place: Callable[[Op], Place | None] = lambda op: None) -> None:
        self.body: Body = []
        self.place = place  # where an operation stands in the source, if anyone will ask
        self.count = 0

    @contextlib.contextmanager
    def into(self, body: Body) -> Iterator[None]:
        outer, self.body = self.body, body
        try:
            yield
        finally:
            self.body = outer

    def emit(self, opcode: Opcode, type: Type, *args: Value, info: Any = None) -> Op:
        assert opcode.operands in (len(args), None) and opcode.results in (type is not VOID, None), (
            opcode.name
        )
        op = Op(opcode, type, args, info, None)
        op.place = self.place(op)
        self.body.append(op)
        self.count += 1
        return op

    def call(self, call: Call, types: Sequence[Type], *args: Value) -> tuple[Value, ...]:
        return self.several(ops.CALL, types, *args, info=call)

    def several(self, opcode: Opcode, types: Sequence[Type], *args: Value, info: Any) -> tuple[Value, ...]:
        """Emit an operation that may have any number of results."""
        op = self.emit(opcode, types[0] if len(types) == 1 else VOID, *args, info=info)
        op.several = tuple(Result(type, op) for type in types if len(types) > 1)
        return op.results

    def bounded(self, value: Value, low: int, high: int) -> Value:
        """The same value, where the caller knows more about it."""
        low, high = max(low, value.low), min(high, value.high)
        if low > high or (low, high) == (value.low, value.high):
            return value
        if low == high:
            return Const(value.type, low)
        copy = self.emit(ops.COPY, value.type, value)
        copy.low, copy.high = low, high
        return copy

    def integer(self, opcode: Opcode, a: Value | int, b: Value | int, exact: bool = False) -> Value:
        """An operation on two integers, or bools, of one type. `exact` promises that it cannot wrap."""
        a, b = _paired(a, b)
        type = a.type
        if isinstance(a, Const) and isinstance(b, Const):
            result = _FOLDS[opcode](a.value, b.value)
            return Const(type, result if type is BOOL else to_integer(result, type.name))
        if isinstance(a, Const) and opcode in (ops.ADD, ops.MUL, ops.AND, ops.OR, ops.XOR):
            a, b = b, a
        if isinstance(b, Const):
            if b.value == _NEUTRAL.get(opcode) or (type is BOOL and opcode is ops.AND and b.value):
                return a
            if (opcode in (ops.AND, ops.MUL) and not b.value) or (type is BOOL and opcode is ops.OR):
                return Const(type, b.value)
        low, high = bounds_of(opcode, type, (a.low, a.high), (b.low, b.high))
        fits = type.holds(low, high)
        op = self.emit(opcode, type, a, b, info=fits or exact)
        if fits or exact:
            op.low, op.high = max(low, type.low), min(high, type.high)
        return op

    def add(self, a: Value | int, b: Value | int) -> Value:
        """This and the next two are for extents, strides and offsets, which cannot wrap."""
        return self.integer(ops.ADD, a, b, exact=True)

    def sub(self, a: Value | int, b: Value | int) -> Value:
        return self.integer(ops.SUB, a, b, exact=True)

    def mul(self, a: Value | int, b: Value | int) -> Value:
        return self.integer(ops.MUL, a, b, exact=True)

    def resize(self, value: Value, type: Type) -> Value:
        """Convert between integer types, wrapping."""
        if value.type is type:
            return value
        if isinstance(value, Const):
            return Const(type, to_integer(value.value, type.name))
        op = self.emit(ops.CONVERT, type, value)
        if type.holds(value.low, value.high):
            op.low, op.high = value.low, value.high
        return op

    def compare(self, symbol: str, a: Value, b: Value | int) -> Value:
        """Compare two values of one type."""
        a, b = _paired(a, b)
        if isinstance(a, Const) and isinstance(b, Const):
            return Const(BOOL, COMPARISONS[symbol](a.value, b.value))
        outcome = outcome_of(symbol, (a.low, a.high), (b.low, b.high)) if a.type.is_integer else None
        if outcome is not None:
            return Const(BOOL, outcome)
        return self.emit(ops.COMPARE, BOOL, a, b, info=symbol)

    def select(self, condition: Value, a: Value | int, b: Value | int) -> Value:
        a, b = _paired(a, b)
        if isinstance(condition, Const):
            return a if condition.value else b
        op = self.emit(ops.SELECT, a.type, condition, a, b)
        op.low, op.high = min(a.low, b.low), max(a.high, b.high)
        return op

    def negate(self, condition: Value) -> Value:
        return self.integer(ops.XOR, condition, TRUE)

    def all(self, *conditions: Value) -> Value:
        return functools.reduce(functools.partial(self.integer, ops.AND), conditions, TRUE)

    def any(self, *conditions: Value) -> Value:
        return functools.reduce(functools.partial(self.integer, ops.OR), conditions, FALSE)

    def offset(self, pointer: Value, count: Value | int, size: int = 1) -> Value:
        count = index(count)
        return pointer if is_const(count, 0) else self.emit(ops.OFFSET, POINTER, pointer, count, info=size)


def outcome_of(symbol: str, a: tuple[int, int], b: tuple[int, int]) -> bool | None:
    """The result of a comparison, if what its operands lie between decides it."""
    (a_low, a_high), (b_low, b_high), test = a, b, COMPARISONS[symbol]
    are_apart = a_high < b_low or b_high < a_low
    extremes_agree = symbol not in ("==", "!=") and test(a_low, b_high) == test(a_high, b_low)
    return test(a_low, b_high) if are_apart or extremes_agree else None


def bounds_of(opcode: Opcode, type: Type, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    """What the result lies between before it wraps, given what the operands do."""
    (a_low, a_high), (b_low, b_high) = a, b
    if opcode in (ops.ADD, ops.SUB, ops.MUL):
        corners = [_FOLDS[opcode](x, y) for x in a for y in b]
    elif opcode in (ops.SHL, ops.SHR):
        corners = [_FOLDS[opcode](x, min(max(y, 0), 64)) for x in a for y in b]
    elif opcode is ops.QUOT:
        corners = [a_low // max(b_high, 1), a_high // max(b_low, 1)]
    elif opcode is ops.REM:
        corners = [0, min(a_high, max(b_high - 1, 0))]
    elif opcode is ops.FLOOR_DIV:
        divisors = [y for y in (b_low, -1, 1, b_high) if y and b_low <= y <= b_high]
        corners = [x // y for x in a for y in divisors or [1]]
    elif opcode is ops.MOD:
        corners = [min(b_low + 1, 0), max(b_high - 1, 0)]
    elif opcode is ops.AND and (a_low >= 0 or b_low >= 0):
        corners = [0, min(high for low, high in (a, b) if low >= 0)]
    elif a_low >= 0 and b_low >= 0:
        corners = [0, (1 << max(a_high, b_high).bit_length()) - 1]
    else:  # the bits above those that any operand uses are copies of the sign
        most = 1 << max(~a_low, a_high, ~b_low, b_high).bit_length()
        corners = [-most, most - 1]
    return min(corners), max(corners)
