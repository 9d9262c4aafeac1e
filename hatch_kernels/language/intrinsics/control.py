# mypy: disable-error-code="empty-body"
"""Control over the generated code: unrolling, selection and inline PTX."""

from collections.abc import Iterable
from typing import Any, TypeVar

from hatch_kernels.language.intrinsics.table import intrinsic, primitive

__all__ = ["inline_ptx", "selp", "unroll"]

T = TypeVar("T")


@primitive
def unroll(iterable: Iterable[T], count: int | None = None) -> Iterable[T]:
    """In `for i in cuda.unroll(range(8))`, ask for the loop to be unrolled.

    With no `count` it is unrolled fully, if its length is constant. A `count` of 1 keeps it rolled.
    """


@intrinsic()
def selp(test: bool, a: T, b: T) -> T:
    """`a if test else b`, with both evaluated."""
    return a if test else b


@primitive
def inline_ptx(
    text: str, *operands: Any, returns: Any = None, updates: Any = None, pure: bool = False
) -> Any:
    """Insert PTX, as in `cuda.inline_ptx("add.s32 %0, %1, %2;", i32(a), i32(b), returns=i32)`.

    `returns` is a type or a tuple of types, and the results are numbered before the operands. An operand is
    a number of 16, 32 or 64 bits, or an array, which gives its generic address and counts as written.
    `updates` is a number or a tuple that is read and written in place, like CUDA's "+r". Its new values are
    further results, after those of `returns`.
    `pure` lets the compiler move, merge or drop the call. The CPU target cannot run it.
    """
