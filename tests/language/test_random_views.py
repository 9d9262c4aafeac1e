"""Random kernels over views and helpers give what plain Python gives, and fail at the same line."""

import os
import random
import re

import pytest

from tests.language.harness import HEADER, fenced
from tests.language.python_model import Model, Unmodelled
from tests.language.random_loops import THREADS
from tests.language.random_views import HELPERS, ViewWriter

KERNELS, INPUTS = 20, 20


def failing_line(run, name, arrays, scalars):
    try:
        run(name, (1, THREADS), *arrays, *scalars)
    except run.package.KernelError as error:
        return int(re.search(r"k\.py:(\d+)", str(error))[1])
    return None


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_LOOP_SEEDS", "2"))))
def test_a_kernel_does_what_python_does(build, seed):
    writers = {f"f{n}": ViewWriter(random.Random(f"{seed} {n}"), is_python=True) for n in range(KERNELS)}
    texts = {name: writer.kernel(name) for name, writer in writers.items()}
    text = HELPERS + "".join(texts.values())
    run, model, passed = build(text), Model("\n" * HEADER.count("\n") + text), []
    for name, writer in writers.items():
        for iteration in range(INPUTS):
            owners, views, scalars = writer.inputs()
            ours = [fenced(owner, iteration % 2) for owner in owners]
            try:
                expected = model.failing_line(name, (1, THREADS), *views(*owners), *scalars)
            except Unmodelled:
                continue
            assert failing_line(run, name, views(*ours), scalars) == expected, (texts[name], scalars)
            assert [a.tolist() for a in ours] == [a.tolist() for a in owners], (texts[name], scalars)
            passed.append(expected is None)
    assert min(passed.count(True), passed.count(False)) > KERNELS * INPUTS / 6
