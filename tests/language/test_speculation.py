"""Code that is copied on a test that its integers are small gives the same results."""

import numpy as np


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
