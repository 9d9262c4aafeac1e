"""Reachability, over whatever edges a pass follows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def reachable(start: Iterable[T], following: Callable[[T], Iterable[T] | None]) -> set[T]:
    found, pending = set(), list(start)
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += following(each) or ()
    return found
