"""Everyday loops, on everyday inputs, run in the fast body, and there never need their checked copy."""

from unittest import mock

import numpy as np
import pytest

from hatch_kernels.compiler import passes
from hatch_kernels.compiler.ir import tree
from hatch_kernels.compiler.passes import loop_versioning

THREADS = 8


def stop_at_once(body):
    body[:] = [tree.Stop()]
    return body


@pytest.mark.parametrize(
    ("body", "lengths", "n"),
    [
        ("for k in range(n - 1): v += a[k] + b[k + 1]", (31, 30), 30),
        ("for k in range(n): v += a[t + k] * b[t + k]", (40, 12), 5),
        ("for k in range(n):| if t + k >= len(b): break| v += b[t + k]", (0, 8), 5),
        ("for k in range(n):| if t * n + k < len(b): v += a[t * n + k] * b[t * n + k]", (34, 33), 5),
        ("for k in range(n):| if k != n - 1: v += a[k + 1]", (9, 0), 9),
        ("for k in range(n): v += a[k // 2] + b[k // 3]", (6, 4), 12),
        ("for k in range(n): v += a[k % 4]", (4, 0), 12),
        ("for k in range(n):| j = t + k - 2| v += a[-j if j < 0 else 14 - j if j > 7 else j]", (8, 0), 5),
        ("for k in range(n): v += a[t - k + len(a) if t < k else t - k]", (8, 0), 5),
        ("for k in range(n):| v += a[t]| cuda.syncthreads()", (THREADS, 0), 3),
        ("for k in range(0, n, 8):| if k + t < n: v += a[k + t]| cuda.syncthreads()", (21, 0), 21),
        ("for k in range(n):| if k * 8 + t < len(a): v += a[k * 8 + t]| cuda.syncthreads()", (21, 0), 3),
    ],
)
def test_the_checked_copy_is_not_needed(build, monkeypatch, body, lengths, n):
    lines = ["t, v = cuda.threadIdx.x, 0", *body.split("|"), "out[t] = v"]
    head = "@kernel\ndef k(a: Array[i64], b: Array[i64], out: Array[i64], n: int):\n"
    emptied = mock.Mock(wraps=stop_at_once)
    for module in (passes, loop_versioning):
        monkeypatch.setattr(module, "rarely_run", emptied)
    run = build(head + "".join(f"    {line}\n" for line in lines))
    emptied.assert_called()
    a, b = (np.arange(length) + 1 for length in lengths)
    out, expected = np.full((2, THREADS), -1)
    run("k", (1, THREADS), a, b, out, n)
    for thread in range(THREADS):
        cuda = mock.Mock(**{"threadIdx.x": thread})
        exec("\n".join(lines), {"a": a, "b": b, "out": expected, "n": n, "cuda": cuda})
    assert out.tolist() == expected.tolist()
