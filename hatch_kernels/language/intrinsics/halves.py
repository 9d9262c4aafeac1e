# mypy: disable-error-code="empty-body"
"""Conversions to and from f16 and bf16. Their arithmetic is done in f32, which rounds it correctly."""

import math
from typing import Any

from hatch_kernels.language.intrinsics.primitives import from_bits, has_sm, to_bits
from hatch_kernels.language.intrinsics.table import PURE, Ptx, intrinsic
from hatch_kernels.language.scalars import bf16, f16, f32, u32


@intrinsic(Ptx("cvt.f32.f16 $0, $1;", PURE))
def widen_f16(x: f16) -> f32:
    bits = to_bits(x)
    # With its fields moved into an f32's, the value only lacks the difference of the two biases.
    magnitude = from_bits((bits & 0x7FFF) << 13, f32) * 2.0**112
    if bits & 0x7C00 == 0x7C00:
        magnitude = math.nan if bits & 0x3FF else math.inf
    return f32(-magnitude if bits >> 15 else magnitude)


@intrinsic(Ptx("cvt.rn.f16.f32 $0, $1;", PURE))
def round_to_f16(x: f32) -> f16:
    magnitude = to_bits(x) & 0x7FFFFFFF
    if x != x:
        bits = 0x7FFF
    elif abs(x) >= 65520.0:
        bits = 0x7C00
    elif abs(x) < 2.0**-14:
        bits = round(abs(x) * 2.0**24)
    else:
        bits = _shift_to_even(magnitude - (112 << 23), 13)
    return f16(from_bits(to_bits(x) >> 31 << 15 | bits, f16))


def _shift_to_even(bits: int, count: int) -> int:
    return (bits + (1 << count - 1) - 1 + (bits >> count & 1)) >> count


def widen_bf16(x: bf16) -> f32:
    return f32(from_bits(to_bits(x) << 16, f32))


@intrinsic(Ptx("cvt.rn.bf16.f32 $0, $1;", PURE), min_sm=80)
def _round_to_bf16(x: f32) -> bf16: ...


def round_to_bf16(x: f32) -> bf16:
    if has_sm(80):
        return _round_to_bf16(x)
    return bf16(from_bits(0x7FFF if x != x else _shift_to_even(to_bits(x), 16), bf16))


def word_of(low: Any, high: Any) -> u32:
    return u32(to_bits(low) | to_bits(high) << 16)


@intrinsic(Ptx("mov.b32 $0, {$1, $2};", PURE))
def opaque_word_of(low: Any, high: Any) -> u32:
    """LLVM would move the shift into the branch that loads `high`, and later loads would wait for it."""
    return word_of(low, high)


def halves_of(word: u32, like: Any) -> Any:
    return from_bits(word, like), from_bits(word >> 16, like)


@intrinsic(Ptx("cvt.rn.<kind>x2.f32 $0, $2, $1;", PURE), min_sm=80)
def _round_to_word(kind: str, low: f32, high: f32) -> u32: ...


def round_pair(low: f32, high: f32, half: Any) -> Any:
    if has_sm(80):
        return halves_of(_round_to_word("f16" if half == f16 else "bf16", low, high), half)
    return half(low), half(high)


def round_to_odd(x: Any) -> f32:
    """An f64 or an integer as an f32 from which a half float rounds as it would from `x` itself."""
    near = f32(x)
    back = type(x)(near)
    if back == x or x != x:
        return near
    beyond = back > x if x > 0 else back < x
    return f32(from_bits((to_bits(near) - beyond) | 1, f32))
