# mypy: disable-error-code="empty-body"
"""`cuda.packed`: arithmetic on tuples of `f16` or `bf16`, in pairs. A lone number serves for every item."""

import math
from typing import Any

from hatch_kernels.language.intrinsics.halves import halves_of, round_to_odd, word_of
from hatch_kernels.language.intrinsics.primitives import each_pair, from_bits, has_sm, to_bits
from hatch_kernels.language.intrinsics.table import PURE, Ptx, intrinsic, primitive
from hatch_kernels.language.scalars import f16, f32, f64, u32

__all__ = ["abs", "add", "cast", "fma", "max", "min", "mul", "neg", "sub"]


@intrinsic(Ptx("<name>.<kind>x2 $0, <words>;", PURE))
def _instruction(name: str, kind: str, words: Any) -> u32: ...


def _on_words(name: str, *pairs: Any) -> Any:
    like = pairs[0][0]
    words = tuple(word_of(*pair) for pair in pairs)
    return halves_of(_instruction(name, "f16" if type(like) == f16 else "bf16", words), like)  # noqa: E721


@intrinsic(
    Ptx(
        "{ .reg .b32 down, up, odd; .reg .pred p; fma.rm.f32 down, $1, $2, $3; fma.rp.f32 up, $1, $2, $3;"
        " and.b32 odd, down, 1; setp.ne.b32 p, odd, 0; selp.b32 $0, down, up, p; }",
        PURE,
    )
)
def _fma_to_odd(x: f32, y: f32, z: f32) -> f32:
    """Rounded to odd, so that a half float rounds from it as from the exact result."""
    product, addend = f64(x) * f64(y), f64(z)
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)  # Knuth's TwoSum
    if math.isfinite(total) and error != 0:
        total = from_bits((to_bits(total) - ((error < 0) != (total < 0))) | 1, f64)
    return round_to_odd(total)


def _fma(x: Any, y: Any, z: Any) -> Any:
    if has_sm(53 if type(x[0]) == f16 else 80):  # noqa: E721
        return _on_words("fma.rn", x, y, z)
    return tuple(type(x[0])(_fma_to_odd(x[k], y[k], z[k])) for k in range(2))


def _rank(x: Any) -> int:
    """Orders half floats with -0 below 0, and whether or not subnormals are flushed."""
    return -1 - (int(to_bits(x)) & 0x7FFF) if to_bits(x) >> 15 else int(to_bits(x))


def _extreme(name: str, x: Any, y: Any) -> Any:
    if has_sm(80):
        return _on_words(name, x, y)
    return tuple(
        b if a != a or (b == b and (_rank(b) > _rank(a)) == (name == "max")) else a
        for a, b in zip(x, y, strict=True)
    )


@intrinsic()
def fma(x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, rounded once."""
    return each_pair(_fma, x, y, z)


# These three are exact as an fma, which is all that sm_80 has for bf16.
@intrinsic()
def add(x: Any, y: Any) -> Any:
    """`x + y`."""
    return fma(x, 1.0, y)


@intrinsic()
def sub(x: Any, y: Any) -> Any:
    """`x - y`."""
    return fma(y, -1.0, x)


@intrinsic()
def mul(x: Any, y: Any) -> Any:
    """`x * y`."""
    return fma(x, y, -0.0)


@intrinsic()
def min(x: Any, y: Any) -> Any:
    """The smaller, ignoring a NaN. -0 is less than 0."""
    return each_pair(lambda a, b: _extreme("min", a, b), x, y)


@intrinsic()
def max(x: Any, y: Any) -> Any:
    """The larger, ignoring a NaN. -0 is less than 0."""
    return each_pair(lambda a, b: _extreme("max", a, b), x, y)


@intrinsic()
def neg(x: Any) -> Any:
    """`-x`."""
    return each_pair(lambda pair: halves_of(word_of(*pair) ^ 0x80008000, pair[0]), x)


@intrinsic()
def abs(x: Any) -> Any:
    """`abs(x)`."""
    return each_pair(lambda pair: halves_of(word_of(*pair) & 0x7FFF7FFF, pair[0]), x)


@primitive
def cast(values: Any, dtype: Any) -> Any:
    """Cast each number of a tuple. One instruction rounds two `f32`s to `f16` or `bf16`."""
