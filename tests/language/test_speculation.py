"""Code that runs on a guess, or ahead of its checks, gives the same results and the same failures."""

import numpy as np
import pytest

from tests.language.harness import fenced, with_a_gpu_s_checks


def test_a_conversion_that_is_too_far_from_the_first_to_share_its_copy_keeps_64_bits(build):
    text = """
        @kernel
        def k(x: Array[f32], out: Array[i64]) -> None:
            a, b = x[0], x[1]
            i = int(a)
            digits, v = i % 3 + i % 5 + i % 7 + i // 9 + i // 11 + i % 13, f32(i)
    """
    rest = ["v = v * 0.5 + 1"] * 420 + ["j = int(b)", "out[0], out[1], out[2] = digits, j % 7, v"]
    out = np.zeros(3, "i8")
    run = build(text + "".join(f"\n            {line}" for line in rest))
    run("k", (1, 1), np.array([5, 2**40], "f4"), out)
    assert out.tolist() == [12, 2**40 % 7, 2]


def test_a_value_can_leave_a_helper_by_an_early_return(build, target):
    text = """
        def digits(x, out):
            i = int(x)
            total = i % 3 + i % 5 + i % 7 + i // 9
            if x > 4:
                if total == 5:
                    return total
                out[1] = i % 11
            out[2] = 3
            return total

        @kernel
        def k(x: Array[f32], out: Array[i64]) -> None:
            out[0] = digits(x[0], out)
    """
    run = build(text, target)
    for i, rest in ((6, [6, 3]), (10, [10, 3]), (21, [10, 3]), (2**40, [1, 3]), (1, [0, 3])):
        out, total = np.zeros(3, "i8"), i % 3 + i % 5 + i % 7 + i // 9
        run("k", (1, 1), np.array([i], "f4"), out)
        assert out.tolist() == [total, *([0, 0] if total == 5 else rest)]


def test_a_tuple_is_not_read_at_an_index_that_its_iteration_skips(build, target):
    text = """
        WEIGHTS = 3, 1, 4, 1, 5, 9

        @kernel
        def k(keys: Array[i64], a: Array[i64], out: Array[i64]) -> None:
            total = 0
            for k in range(len(keys)):
                j = keys[k]
                if j < 0 or j > 5:
                    continue
                total += WEIGHTS[j] * a[j]
            out[0] = total
    """
    out = np.zeros(1, "i8")
    build(text, target)("k", (1, 1), np.array([2, 2**50, 5, -(2**50)] * 9), np.arange(6), out)
    assert out[0] == 9 * (4 * 2 + 9 * 5)


def test_a_pointer_is_not_read_past_the_iteration_that_fails(build):
    text = """
        @kernel
        def k(a: Array[i64], keys: Pointer[i64], n: int) -> None:
            a[0] = sum(a[keys[n - k]] for k in range(n, 0, -1))
    """
    with pytest.raises(IndexError, match="index 3, length 3"):
        build(text)("k", (1, 1), np.arange(3), fenced(np.arange(1, 4), at_end=True), 10_000)


def test_an_unchecked_index_never_comes_from_a_skipped_iteration(build, target):
    text = """
        @kernel(checks=False)
        def k(x: Array[f32], a: Array[i64], out: Array[i64]) -> None:
            total, depth = 0, 0
            for each in x:
                depth += int(each) % 3 - 1
                total += a[depth]
            out[0] = total
    """
    with with_a_gpu_s_checks():
        run = build(text, target)
    a, out = np.array([5, 7]), np.zeros(1, "i8")
    run("k", (1, 1), np.array([2**31, 0] * 20, "f4"), fenced(a, at_end=False) if target == "cpu" else a, out)
    assert out[0] == 20 * 12


def test_a_loop_to_a_corrupt_length_fails_without_running_to_its_end(build):
    text = """
        @kernel
        def k(a: Array[i64]) -> None:
            total = 0
            for k in range(a[0]):
                total += a[k * k ^ total]
            a[1] = total
    """
    with pytest.raises(IndexError):
        build(text)("k", (1, 1), np.array([2**60, 1, 2]))
