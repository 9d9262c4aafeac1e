"""GPU time of kernels that the optimiser was not tuned on, against nvcc -O3's."""

import cupy as cp
import numpy as np

from benchmarks.comparing import Case, compare, from_general_body, from_nvcc, from_ours
from benchmarks.fresh_cases import CASES
from benchmarks.kernels import fresh, fresh_unchecked


def cases(twin):
    for make in CASES:
        given = make(np.random.default_rng(0))
        arguments = tuple(
            cp.asarray(each) if isinstance(each, np.ndarray) else each for each in given.arguments
        )
        grid, block = (tuple(map(int, shape)) for shape in (given.grid, given.block))
        case = Case(
            make.__name__, grid, block, arguments, given.sizes, {}, 0, given.tolerance, given.outliers
        )
        case.initial = {position: arguments[position].copy() for position in given.outputs}
        twin(case)()
        case.expected = {position: arguments[position].copy() for position in given.outputs}
        yield case


def main(folder):
    twin = from_nvcc("fresh", folder)
    ours = {"checked": from_ours(fresh), "unchecked": from_ours(fresh_unchecked)}
    compare(cases(twin), {"nvcc": twin, **ours, "general": from_general_body(fresh)})
