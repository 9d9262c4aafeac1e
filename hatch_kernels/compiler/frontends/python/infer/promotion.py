"""The type that numbers take where paths join, and whether that type keeps each one's value."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TypeVar

from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.values import (
    NONE,
    Item,
    Maybe,
    Mixed,
    Real,
    Wide,
    machine_value,
)
from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import TRUE
from hatch_kernels.compiler.ir.tree import Const, Op, Value
from hatch_kernels.compiler.ir.types import F32, I64, U32, Type
from hatch_kernels.language.rounding import exact_integers, to_float

T = TypeVar("T")


def type_of(number: Real) -> Type:
    if isinstance(number, Wide):
        return I64
    return number.rounded.type if isinstance(number, Mixed) else number.type


def as_mixed(number: Real, type: Type) -> Mixed:
    """The number among floats of this type. Its `rounded` is still to be converted."""
    if isinstance(number, Mixed):
        weak = number.weak if number.weak != NONE else as_mixed(number.rounded, type).weak
        return Mixed(number.rounded, number.integer, weak)
    if isinstance(number, Wide) or number.type.is_integer:
        return Mixed(machine_value(number), Maybe(number, TRUE), NONE)
    return Mixed(number, NONE, Maybe(number, TRUE) if number.type.is_weak and type.bits < 64 else NONE)


def holds(cx: Context, type: Type, number: Real) -> bool:
    """Whether the type has room for the number, going by its type, its bounds, or what it is chosen from."""
    if _always_holds(type, number):
        return True
    if not all(_always_holds(type, source) for source in sources_of(cx, number)):
        return False
    cx.assumptions.append((type, number))  # a loop that is still being typed may yet bring other values
    return True


def sources_of(cx: Context, number: Real) -> Iterator[Real]:
    seen, pending = {number}, [number]
    while pending:
        number = pending.pop()
        if number not in cx.sources:
            yield number
        fresh = [source for source in cx.sources.get(number, ()) if source not in seen]
        seen.update(fresh)
        pending += fresh


def is_small_constant(number: Item, depth: int = 3) -> bool:
    """Whether it is chosen from constants that an f32 holds exactly, and that no sum or cast overflows."""
    if isinstance(number, Op) and number.opcode is ops.SELECT and depth:
        return all(is_small_constant(arm, depth - 1) for arm in number.args[1:])
    if not isinstance(number, Const) or abs(number.value) > exact_integers("f32"):
        return False
    return bool(to_float(number.value, "f32") == number.value)


def _always_holds(type: Type, number: Item) -> bool:
    if not isinstance(number, Value):
        return False
    if number.type.is_integer and type.is_integer:
        return type.holds(number.low, number.high)
    if number.type.is_float and (type.bits == 64 or not number.type.is_weak):
        return True
    if isinstance(number, Const):
        # A half float may be widened to f32 later, and the answer must stand.
        return _keeps_digits(type, number.value) and (not type.is_half or _keeps_digits(F32, number.value))
    return number.type.is_integer and max(-number.low, number.high) <= exact_integers(type.name)


def _keeps_digits(type: Type, value: float) -> bool:
    """Whether rounding keeps every digit written: an f32 has room for 0.1, but not for pi or 1e300."""
    rounded = to_float(value, type.name)
    if rounded == value or math.isnan(value):
        return True
    is_whole = isinstance(value, int) or (value.is_integer() and abs(value) < 2**64)
    return not is_whole and any(float(f"{rounded:.{digits}g}") == value for digits in range(1, 18))


def from_u32(cx: Context, number: Item) -> bool:
    """Whether it is a u32, a constant that only a u32 has room for, or was computed from one."""
    if isinstance(number, Const) and number.type.is_integer and 2**31 <= number.value <= 2**32:
        return True
    return (
        number in cx.from_u32 or number.type is U32 if isinstance(number, Value) else isinstance(number, Wide)
    )


def inherit(cx: Context, result: T, *operands: Item) -> T:
    """Note that the result was computed from the operands."""
    if isinstance(result, Value) and any(from_u32(cx, operand) for operand in operands):
        cx.from_u32.add(result)
    return result
