"""Kernels that get a 32-bit body give Python's answers on both sides of its limits."""

import itertools

import numpy as np
import pytest

from hatch_kernels import Array, Array2D, Strided, cuda, f32, i32, i64, kernel
from tests.language.harness import BodyRunner

LIMITS = 2**30, 2**31 - 2**24, 2**31
EDGES = [0, 5, -5, *(sign * limit + near for sign in (1, -1) for limit in LIMITS for near in (-4, -1, 0, 1))]


@pytest.fixture
def run(run):
    """Each test's launches must reach both bodies."""
    yield (counting := BodyRunner(run.module, run.device))
    assert counting.bodies.keys() == {"fast", "general"}


@kernel
def sums_past_32_bits(out: Array2D[i64], a: i32, b: i32) -> None:
    for k in range(len(out)):
        out[k, 0], out[k, 1], out[k, 2] = (a + b) >> 1, a - b > k, (a * b) >> k


def test_a_result_of_narrow_operands_keeps_its_width(run):
    for a, b in itertools.product([edge for edge in EDGES if edge < 2**31 and edge >= -(2**31)], repeat=2):
        out = np.zeros((2, 3), "i8")
        run(sums_past_32_bits, (1, 1), out, a, b)
        assert out.tolist() == [[(a + b) >> 1, a - b > k, (a * b) >> k] for k in range(2)]


@kernel
def count_together(out: Array[i64], base: i32, iterations: int, width: int) -> None:
    own = base + cuda.threadIdx.x
    for k in range(iterations):
        out[cuda.threadIdx.x] += (own + k) // width
        cuda.syncthreads()


def test_a_loop_with_a_barrier_holds_every_thread_s_values(run):
    for base, width in itertools.product(
        [0, -5, 2**30 - 3, 2**31 - 2**24 - 9, 2**31 - 6, 2**31 - 1, -(2**31)], [7, -7, 2**33]
    ):
        out = np.zeros(4, "i8")
        run(count_together, (1, 4), out, base, 5, width)
        assert out.tolist() == [sum((base + t + k) // width for k in range(5)) for t in range(4)]


@kernel
def split_index(out: Array2D[i64], first: int, width: int, height: i32) -> None:
    t = cuda.threadIdx.x
    if t < len(out):
        i = first + t
        out[t, 0], out[t, 1], out[t, 2] = i % width, i // width % height, i // width // height


def test_an_index_splits_rightly_whatever_its_size_and_sign(run):
    for first, width, height in itertools.product([*EDGES, 2**45], [3, -3, 2**31, 2**31 - 1], [7, -7]):
        out = np.zeros((3, 3), "i8")
        run(split_index, (1, 3), out, first, width, height)
        places = range(first, first + 3)
        assert out.tolist() == [[i % width, i // width % height, i // width // height] for i in places]


@kernel
def column_sums(m: Strided[Array2D[f32]], out: Array[f32], start: int) -> None:
    j, total = cuda.threadIdx.x, 0.0
    for k in range(start, len(m), 2):
        total += m[k, j] * m[len(m) - 1 - k, 0]
    out[j] = total


def test_a_pointer_steps_down_the_columns_of_any_view(run):
    whole = np.arange(41 * 6, dtype="f4").reshape(41, 6) % 7
    for m, start in itertools.product(
        [whole, whole[::-1, ::2], whole.T[:, :3], whole[:0]], [0, 1, 50, 2**40]
    ):
        out = np.ones(3, "f4")
        run(column_sums, (1, 3), m, out, start)
        np.testing.assert_array_equal(out, (m[:, :3] * m[::-1, :1])[start::2].sum(0))
