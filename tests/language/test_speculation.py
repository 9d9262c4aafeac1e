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
