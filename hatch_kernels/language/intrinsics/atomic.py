"""`cuda.atomic`: relaxed, device-wide updates of one element. Each returns the old value."""

import builtins
import operator
from typing import Any

from hatch_kernels.language.intrinsics.primitives import (
    address,
    address_of,
    atomic_read,
    atomic_swap_if,
    atomic_update,
    bit_width,
    from_bits,
    has_sm,
    kind_of,
    moved,
    on_cpu,
    require,
    to_bits,
)
from hatch_kernels.language.intrinsics.table import intrinsic
from hatch_kernels.language.scalars import u32

__all__ = [
    "add", "and_", "cas", "compare_and_swap", "dec", "exch", "inc", "max", "min", "nanmax", "nanmin", "or_",
    "sub", "xor",
]  # fmt: skip


def _operands(ary: Any, idx: Any, val: Any) -> tuple[Any, Any]:
    cell = address_of(ary, idx)
    require(kind_of(cell.dtype) in ("signed", "unsigned", "float"), "atomics need integer or float elements")
    return cell, cell.dtype(val)


def _swap_if(cell: Any, expected: Any, value: Any) -> Any:
    if on_cpu() or bit_width(value) >= 32:
        return atomic_swap_if(cell, expected, value)
    # A GPU swaps whole words, so the neighbours are put back as they were seen.
    spare = address(cell) & 3
    word, shift = moved(cell, -spare, u32), 8 * spare
    others, mask = 0, (1 << bit_width(value)) - 1 << shift
    while True:
        before = u32(others | to_bits(expected) << shift)
        seen = atomic_swap_if(word, before, u32(others | to_bits(value) << shift))
        if seen == before or seen & mask != before & mask:
            return from_bits(seen >> shift, value)
        others = seen & ~mask


def _retry(cell: Any, value: Any, update: Any) -> Any:
    """Apply `update(old, value)` by compare and swap, where the hardware has no instruction."""
    old = atomic_read(cell, value)
    while True:
        new = cell.dtype(update(old, value))
        if to_bits(new) == to_bits(old):
            return old
        seen = _swap_if(cell, old, new)
        if to_bits(seen) == to_bits(old):
            return old
        old = seen


def _update(operation: Any, cell: Any, value: Any, update: Any) -> Any:
    """The hardware has the operation for 32 and 64 bits, and `update` is its meaning for narrower ones."""
    return atomic_update(operation, cell, value) if bit_width(value) >= 32 else _retry(cell, value, update)


def _bitwise(operation: Any, update: Any, ary: Any, idx: Any, val: Any) -> Any:
    cell, value = _operands(ary, idx, val)
    require(kind_of(value) != "float", "this atomic needs integer elements")
    return _update(operation, cell, value, update)


def _extreme(larger: bool, skips_nan: bool, ary: Any, idx: Any, val: Any) -> Any:
    cell, value = _operands(ary, idx, val)
    if kind_of(value) != "float":
        operation = ("u" if kind_of(value) == "unsigned" else "") + ("min", "max")[larger]
        return _update(operation, cell, value, (builtins.min, builtins.max)[larger])

    def better(old: Any, new: Any) -> Any:
        return new if (new > old if larger else new < old) or (skips_nan and old != old) else old

    return _retry(cell, value, better)


def _counter(operation: Any, update: Any, ary: Any, idx: Any, val: Any) -> Any:
    cell, value = _operands(ary, idx, val)
    require(kind_of(value) == "unsigned", "this atomic needs unsigned elements")
    return atomic_update(operation, cell, value) if bit_width(value) == 32 else _retry(cell, value, update)


@intrinsic()
def add(ary: Any, idx: Any, val: Any) -> Any:
    """`ary[idx] += val`. On a GPU, an f32 sum in global memory flushes subnormals to zero."""
    cell, value = _operands(ary, idx, val)
    if kind_of(value) == "float" and bit_width(value) == 64 and not (on_cpu() or has_sm(60)):
        return _retry(cell, value, operator.add)
    return _update("fadd" if kind_of(value) == "float" else "add", cell, value, operator.add)


@intrinsic()
def sub(ary: Any, idx: Any, val: Any) -> Any:
    """`ary[idx] -= val`."""
    return add(ary, idx, -_operands(ary, idx, val)[1])


@intrinsic()
def and_(ary: Any, idx: Any, val: Any) -> Any:
    """`ary[idx] &= val`."""
    return _bitwise("and", operator.and_, ary, idx, val)


@intrinsic()
def or_(ary: Any, idx: Any, val: Any) -> Any:
    """`ary[idx] |= val`."""
    return _bitwise("or", operator.or_, ary, idx, val)


@intrinsic()
def xor(ary: Any, idx: Any, val: Any) -> Any:
    """`ary[idx] ^= val`."""
    return _bitwise("xor", operator.xor, ary, idx, val)


@intrinsic()
def exch(ary: Any, idx: Any, val: Any) -> Any:
    """`ary[idx] = val`."""
    cell, value = _operands(ary, idx, val)
    return _update("xchg", cell, value, lambda old, new: new)


@intrinsic()
def inc(ary: Any, idx: Any, val: Any) -> Any:
    """Add 1, or store 0 if the element is `val` or more."""
    return _counter("uinc_wrap", lambda old, limit: 0 if old >= limit else old + 1, ary, idx, val)


@intrinsic()
def dec(ary: Any, idx: Any, val: Any) -> Any:
    """Subtract 1, or store `val` if the element is 0 or more than `val`."""
    return _counter("udec_wrap", lambda old, limit: old - 1 if 0 < old <= limit else limit, ary, idx, val)


@intrinsic()
def max(ary: Any, idx: Any, val: Any) -> Any:
    """Store `val` if it is larger. A NaN is never stored, and never replaced."""
    return _extreme(True, False, ary, idx, val)


@intrinsic()
def min(ary: Any, idx: Any, val: Any) -> Any:
    """Store `val` if it is smaller. A NaN is never stored, and never replaced."""
    return _extreme(False, False, ary, idx, val)


@intrinsic()
def nanmax(ary: Any, idx: Any, val: Any) -> Any:
    """Store `val` if it is larger, or if the element is NaN."""
    return _extreme(True, True, ary, idx, val)


@intrinsic()
def nanmin(ary: Any, idx: Any, val: Any) -> Any:
    """Store `val` if it is smaller, or if the element is NaN."""
    return _extreme(False, True, ary, idx, val)


@intrinsic()
def cas(ary: Any, idx: Any, old: Any, val: Any) -> Any:
    """Store `val` if the element has the bits of `old`."""
    cell, value = _operands(ary, idx, val)
    return _swap_if(cell, cell.dtype(old), value)


@intrinsic()
def compare_and_swap(ary: Any, old: Any, val: Any) -> Any:
    """`cas` on the first element of an array with one axis."""
    return cas(ary, 0, old, val)
