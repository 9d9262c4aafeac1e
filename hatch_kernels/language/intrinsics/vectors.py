# mypy: disable-error-code="empty-body"
"""Loads and stores of several elements at once, and cache hints. See [Vectors](language.md#vectors)."""

from typing import Any

from hatch_kernels.language.intrinsics.table import intrinsic, primitive

__all__ = ["ldca", "ldcg", "ldcs", "ldcv", "ldlu", "load", "stcg", "stcs", "store", "stwb", "stwt"]


@primitive
def load(array: Any, index: Any, count: int, fill: Any = None, cache: str | None = None) -> Any:
    """A tuple of `count` elements, from `index` on along the last axis.

    With `fill`, those outside that axis have that value, and fail no check. `cache` is "ca", "cg", "cs",
    "lu", "cv" or "nc".
    """


@primitive
def store(array: Any, index: Any, values: Any, clip: bool = False, cache: str | None = None) -> None:
    """Store a tuple of numbers, from `index` on along the last axis.

    With `clip`, those outside that axis are dropped, and fail no check. `cache` is "wb", "cg", "cs" or "wt".
    """


@intrinsic()
def ldca(array: Any, i: Any) -> Any:
    """`array[i]`, cached at all levels."""
    return load(array, i, 1, cache="ca")[0]


@intrinsic()
def ldcg(array: Any, i: Any) -> Any:
    """`array[i]`, cached in L2 but not in L1."""
    return load(array, i, 1, cache="cg")[0]


@intrinsic()
def ldcs(array: Any, i: Any) -> Any:
    """`array[i]`, as streaming data, which is evicted first."""
    return load(array, i, 1, cache="cs")[0]


@intrinsic()
def ldlu(array: Any, i: Any) -> Any:
    """`array[i]`, for the last time."""
    return load(array, i, 1, cache="lu")[0]


@intrinsic()
def ldcv(array: Any, i: Any) -> Any:
    """`array[i]`, fetched again each time."""
    return load(array, i, 1, cache="cv")[0]


@intrinsic()
def stwb(array: Any, i: Any, value: Any) -> None:
    """`array[i] = value`, written back later."""
    store(array, i, (value,), cache="wb")


@intrinsic()
def stcg(array: Any, i: Any, value: Any) -> None:
    """`array[i] = value`, cached in L2 but not in L1."""
    store(array, i, (value,), cache="cg")


@intrinsic()
def stcs(array: Any, i: Any, value: Any) -> None:
    """`array[i] = value`, as streaming data, which is evicted first."""
    store(array, i, (value,), cache="cs")


@intrinsic()
def stwt(array: Any, i: Any, value: Any) -> None:
    """`array[i] = value`, written through L2 to system memory."""
    store(array, i, (value,), cache="wt")
