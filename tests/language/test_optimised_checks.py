"""The optimiser loses no check and invents none: random kernels against the same ones, plainly checked."""

import collections
import itertools
import os
import pickle
import random
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from hatch_kernels.compiler.frontends.python import entries
from hatch_kernels.compiler.ir import ops, tree
from hatch_kernels.compiler.passes.loop_analysis import likely_bodies
from tests.language.conftest import compile_for
from tests.language.harness import Runner, both_bodies, fenced, install, write_source
from tests.language.random_loops import THREADS, Writer
from tests.language.random_widths import WidthWriter

KERNELS, INPUTS = 24, 40
SEEDS = range(int(os.environ.get("RANDOM_LOOP_SEEDS", "3")))


def outcome(run, name, arrays, scalars, at_end=True):
    copies = [fenced(array, at_end) if run.device == "cpu" else array.copy() for array in arrays]
    try:
        run(name, (1, THREADS), *copies, *scalars)
    except run.package.KernelError as error:
        return str(error), copies[-1].tolist()
    return None, copies[-1].tolist()


def build_all(folder, seed, target, kind, kernels=KERNELS):
    """The writers and their sources, a plainly checked runner on the CPU, and one for each optimised body."""
    writers = {f"k{number}": kind(random.Random(f"{seed} {number}")) for number in range(kernels)}
    texts = {name: writer.kernel(name) for name, writer in writers.items()}
    path = write_source(folder, "".join(texts.values()))
    with mock.patch.object(entries, "optimise"):
        plain = Runner(install(compile_for(path, "cpu"), folder), "cpu")
    return (
        writers,
        texts,
        plain,
        both_bodies(compile_for(path, target), folder, "cpu" if target == "cpu" else 0),
    )


def compare(folder, seed, kind, inputs):
    """Count the launches by the body that the launcher picked, and by whether they pass."""
    writers, texts, plain, runners = build_all(folder, seed, "cpu", kind)
    counts = collections.Counter()
    for name, writer in writers.items():
        for iteration in range(inputs):
            arrays, scalars = writer.inputs()
            expected, shapes = outcome(plain, name, arrays, scalars), [array.shape for array in arrays]
            for run in runners:
                found = outcome(run, name, arrays, scalars, iteration % 2)
                assert found == expected, (run.body, texts[name], shapes, scalars)
            counts[runners[0].body, "fails" if expected[0] else "passes"] += 1
    return counts


@pytest.mark.parametrize("seed", SEEDS)
def test_optimised_code_fails_exactly_when_and_where_plain_code_does(tmp_path, seed):
    counts = compare(tmp_path, seed, Writer, INPUTS)
    assert (
        len(counts) == 4 and min(counts["fast", "passes"], counts["general", "fails"]) > KERNELS * INPUTS / 12
    )


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_narrowed_arithmetic_gives_what_64_bits_give(tmp_path, seed):
    counts = compare(tmp_path, seed, WidthWriter, 3 * INPUTS)
    assert min(counts["fast", "passes"], counts["general", "passes"]) > KERNELS * INPUTS / 4


def trials_of(writers, plain):
    trials = [(name, *writer.inputs()) for name, writer in writers.items() for _ in range(20)]
    return [(trial, outcome(plain, *trial)) for trial in trials]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("target", "kind"), [("llvm", Writer), ("nvvm-legacy", Writer), ("nvvm-legacy", WidthWriter)]
)
def test_on_a_gpu_no_check_is_invented(tmp_path, target, kind):
    writers, _, plain, runners = build_all(tmp_path, 0, target, kind, kernels=8)
    for trial, expected in trials_of(writers, plain):
        for run in runners if expected[0] is None else ():
            assert outcome(run, *trial) == expected
    assert runners[0].bodies["fast"] > 15


@pytest.mark.gpu
def test_on_a_gpu_a_failing_kernel_stops_at_the_same_line(tmp_path):
    # A GPU reports any one of the threads that fail, so these run with every thread alike.
    def alike(random):
        while True:
            writer = Writer(random)
            if len(re.findall(r"\bt\b(?!,)", text := writer.kernel("NAME"))) == 0:
                writer.kernel = lambda name: text.replace("NAME", name)
                return writer

    writers, _, plain, (optimised, _) = build_all(tmp_path, 0, "nvvm-legacy", alike, kernels=4)
    failing = {trial[0]: (trial, message) for trial, (message, _) in trials_of(writers, plain) if message}
    assert len(failing) >= 3
    script = f"""
import pickle, sys
from {optimised.package.__name__} import Buffer, k, synchronize
name, arrays, scalars = pickle.load(sys.stdin.buffer)
getattr(k, name)[1, {THREADS}](*map(Buffer.from_host, arrays), *scalars)
synchronize()
"""
    folder = Path(optimised.module.__file__).parents[1]
    for trial, message in list(failing.values())[:3]:
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=folder, input=pickle.dumps(trial), capture_output=True
        )
        assert re.search(r"k\.py:\d+\b", message)[0] + ":" in done.stderr.decode()


def optimised_trees(tmp_path, text, **options):
    """Each kernel's fast body, or its only one."""
    trees, real = [], entries.optimise

    def spy(function, *entry):
        real(function, *entry)
        trees.append((function.fast or function).body)

    with mock.patch.object(entries, "optimise", spy):
        compile_for(write_source(tmp_path, text), "cpu", **options)
    return trees


def registers_behind(value):
    if not isinstance(value, tree.Op):
        return set()
    return {value.info} if value.opcode is ops.STATE else set().union(*map(registers_behind, value.args))


def test_a_loop_with_a_barrier_is_copied_only_on_a_test_that_the_block_agrees_on(tmp_path):
    writers = (Writer(random.Random(number)) for number in range(200))
    text = "".join(writer.kernel(f"k{number}") for number, writer in enumerate(writers) if writer.has_barrier)
    copied = [
        node
        for body in optimised_trees(tmp_path, text)
        for node in tree.walk(body)
        if isinstance(node, tree.If) and node.likely
        if any(getattr(inner, "opcode", None) is ops.SUSPEND for inner in tree.walk(node.then))
    ]
    assert len(copied) > 10
    assert not any("tid.x" in registers_behind(node.condition) for node in copied)


def hot_checks(body, in_loop=False):
    """The branches for checks on the likely path: outside loops, and inside them."""
    counts = np.zeros(2, int)
    for node in body:
        counts[int(in_loop)] += isinstance(node, tree.Guard | tree.Guards)
        for inner in likely_bodies(node):
            counts += hot_checks(inner, in_loop or isinstance(node, tree.Loop))
    return counts


@pytest.mark.parametrize(
    ("settings", "body", "expected"),
    [
        ("requires='len(a) == len(b)'", "if i < len(b): b[i] = a[i]", (0, 0)),
        ("requires='n <= len(a)'", "if i >= n: return|a[i] = 1", (0, 0)),
        ("", "if 0 < i < len(a) - 1: a[i] = a[i - 1] + a[i + 1]", (0, 0)),
        ("", "if len(a) > 0: a[i % len(a)] = a[max(0, min(n, len(a) - 1))]", (0, 0)),
        (
            "block=8, requires='len(a) % 8 == 0'",
            "for k in range(0, len(a), 8): a[k + cuda.threadIdx.x] = 1",
            (0, 0),
        ),
        ("", "if i < len(a):| if i != 0: a[i - 1] = 1| if i != len(a) - 1: a[i + 1] = 1", (0, 0)),
        ("", "b[i] = a[i] + a[i + 1] + m[i, n] + m[n, i]", (0, 0)),
        ("", "j = a[i]|b[j] = a[j] + a[j + 1] + m[j, n] + m[n, j]", (1, 0)),
        ("", "a[i] = 1|b[i] = 2", (2, 0)),
        ("", "if i < len(a): a[i] = 1; print(a[i - 1 if i > 0 else len(a) - 1])", (0, 0)),
        ("", "for k in range(n):| j = i - k| if j < 0: j = -j| b[k] += a[j]", (0, 0)),
        ("", "for k in range(n): b[k] = a[2 * k + i] + m[i, k]", (0, 0)),
        ("", "for k in range(n - 1, -1, -1):| for j in range(k): b[k] += a[k * n + j]", (0, 0)),
        ("block=8", "for k in range(0, n, 8):| a[k + cuda.threadIdx.x] = 1| cuda.syncthreads()", (0, 0)),
        ("", "for k in range(n): b[k] = a[b[k]]", (0, 1)),
        ("", "while i < len(a):| a[i] = 1| i += cuda.gridsize(1)", (0, 0)),
        ("", "v = 0|for k in range(a[0]): v += a[i * n + k] * b[k * n + i]|print(v)", (0, 0)),
        ("", "v = 0|for j in range(2):| for k in range(2): v += a[i * n * j + k]|print(v)", (0, 0)),
    ],
)
def test_checks_leave_the_likely_path(tmp_path, settings, body, expected):
    lines = "".join(f"    {line}\n" for line in ["i = cuda.grid(1)", *body.split("|")])
    text = f"@kernel({settings})\ndef k(a: Array[i64], b: Array[i64], m: Array2D[i64], n: int):\n{lines}"
    assert tuple(hot_checks(*optimised_trees(tmp_path, text))) == expected


def likely_nodes(body):
    for node in body:
        yield node
        for inner in likely_bodies(node):
            yield from likely_nodes(inner)


def widths_of(tmp_path, opcode, body):
    lines = "".join(f"    {line}\n" for line in ["i, v = cuda.grid(1), 0.0", *body.split("|"), "print(v)"])
    (fast,) = optimised_trees(tmp_path, f"@kernel\ndef k(m: Array2D[f32], n: int, s: i32):\n{lines}")
    operations = [node for node in likely_nodes(fast) if getattr(node, "opcode", None) is opcode]
    return {op.args[0].type.bits for op in operations if op.args[0].type.kind != "float"}


@pytest.mark.parametrize(
    ("opcode", "body"),
    [
        (ops.COMPARE, "for k in range(-s, s + 1):| if 0 <= i + k < m.shape[1]: v += m[0, i + k]"),
        (
            ops.COMPARE,
            "a, b = 0, len(m)|while a < b:| c = (a + b) // 2| if m[c, 0] < 1: a = c + 1| else: b = c",
        ),
        (ops.QUOT, "v = m[i // n, i % n]"),
        (ops.QUOT, "for k in range(n): v += m[k // s, k % s]"),
    ],
)
def test_small_launches_work_in_32_bits(tmp_path, opcode, body):
    assert widths_of(tmp_path, opcode, body) == {32}


@pytest.mark.parametrize(
    "loop", ["for k in range(len(m)): v += m[k, i]", "for each in m[::-2, i]: v += each"]
)
def test_a_loop_down_a_column_moves_one_pointer(tmp_path, loop):
    assert widths_of(tmp_path, ops.ADVANCE, loop) == {64}


def test_a_flag_that_many_branches_change_is_followed_once(tmp_path):
    updates = "".join(f"    if a[0] > {k}: ok &= n != {k}\n" for k in range(60))
    head = "@kernel\ndef k(a: Array[i64]):\n    n = a[0]\n    ok = 0 <= n < len(a)\n"
    text = f"{head}{updates}    if ok: a[n] = 1"
    assert tuple(hot_checks(*optimised_trees(tmp_path, text))) == (0, 0)


def test_a_load_that_may_be_of_shared_memory_stays_after_the_store_to_it(build, target):
    text = """
        @kernel
        def k(out: Array[i64], other: Array[i64], own: bool) -> None:
            scratch = cuda.shared.array(16, i64)
            scratch[:] = 0
            source = scratch[:12] if own else other
            for i in range(len(out)):
                out[i] = scratch[i + 1] = source[i] + 1
    """
    out = np.zeros(12, "i8")
    build(text, target)("k", (1, 1), out, np.zeros(16, "i8"), True)
    np.testing.assert_array_equal(out, np.arange(1, 13))


BATCHED = """
    @kernel
    def k(a: Array[i64], b: Array[i64], start: int, stop: int, step: i32) -> None:
        total = 0
        for i in range(start, stop, step & 0xFFFF):
            total = total * 3 + a[i]
            b[i] = total
"""


def test_batched_loads_see_the_loop_s_own_stores(build, target):
    run = build(BATCHED, target)
    ranges = (0, 1), (7, 1), (8, 1), (33, 1), (64, 2), (61, 3)
    for shift, (stop, step) in itertools.product([None, -1, 0, 1, 3], ranges):
        ours, theirs = np.arange(160), np.arange(160)
        views = [(x[5:70], x[80:150] if shift is None else x[5 + shift : 70]) for x in (ours, theirs)]
        run("k", (1, 1), *views[0], 1, stop - 3, step)
        (a, b), total = views[1], np.zeros(1, "i8")
        for i in range(1, stop - 3, step):
            total = total * 3 + a[i]
            b[i] = total[0]
        np.testing.assert_array_equal(ours, theirs)
