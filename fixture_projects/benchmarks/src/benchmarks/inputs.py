"""A launch, described with NumPy alone."""

from dataclasses import dataclass


@dataclass
class Inputs:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple
    sizes: tuple[int, ...]  # what the C++ kernel takes after the arguments
    outputs: tuple[int, ...]  # the positions of the arrays that it writes
    tolerance: float = 1e-4  # of the largest value
    outliers: float = 0  # the share of values that rounding may send another way
