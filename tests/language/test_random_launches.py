"""Both bodies of random kernels do what plain Python does, on each side of what the fast one assumes."""

import collections
import contextlib
import os
import random
import re

import numpy as np
import pytest

from tests.language.conftest import compile_for
from tests.language.harness import HEADER, PATHS, both_bodies, fenced, with_a_gpu_s_checks, write_source
from tests.language.python_model import Model, Unmodelled
from tests.language.random_launches import PRELUDE, LaunchWriter, at_thresholds, conditions_of

FIRST, _, COUNT = os.environ.get("RANDOM_LAUNCH_SEEDS", "4").rpartition("+")
SEEDS = range(int(FIRST or 0), int(FIRST or 0) + int(COUNT))


def launches_of(writer, is_met, longest, starts):
    for _ in range(starts):
        yield (launch := writer.launch(longest))
        pairs = list(at_thresholds(launch, is_met)) if is_met(launch) else []
        # Most of an input's limits are ones that the kernel does not care about.
        pairs.sort(key=lambda pair: writer.random.random() / len(pair))
        yield from (each for pair in pairs[:8] for each in pair)


def outcome(run, name, shape, arguments):
    try:
        run(name, shape, *arguments)
    except run.package.KernelError as error:
        return int(re.search(r"k\.py:(\d+)", str(error))[1]), None
    return None, arguments[5].tolist()


def compare(folder, seed, target, big, kernels, starts):
    """Count the launches by the body that the launcher picked, and by whether they pass."""
    writers = {f"k{number}": LaunchWriter(random.Random(f"{seed} {number}")) for number in range(kernels)}
    texts = {name: writer.kernel(name) for name, writer in writers.items()}
    text, on_cpu = PRELUDE + "".join(texts.values()), target == "cpu"
    is_like_a_gpu = not on_cpu or seed % 2
    with with_a_gpu_s_checks() if is_like_a_gpu else contextlib.nullcontext():
        artifact = compile_for(write_source(folder, text), target)
    picked, general = both_bodies(artifact, folder, "cpu" if on_cpu else 0)
    model, counts = Model("\n" * HEADER.count("\n") + text), collections.Counter()
    for kernel in artifact.module.kernels:
        name, writer, is_met = kernel.name, writers[kernel.name], conditions_of(*kernel.entries)
        for number, launch in enumerate(launches_of(writer, is_met, len(big), starts)):
            arguments = launch.arguments(big, model.names["Sizes"])
            try:
                line = model.failing_line(name, launch.shape, *arguments)
            except Unmodelled:
                continue
            if line and (not on_cpu or (is_like_a_gpu and not writer.checks)):
                continue
            expected = line, None if line else arguments[5].tolist()
            place = [lambda array, at_end=number % 2: fenced(array, at_end)] * on_cpu
            for run in (picked, general):
                found = outcome(run, name, launch.shape, launch.arguments(big, run.module.Sizes, *place))
                assert found == expected, f"{run.body}\n{texts[name]}\n{vars(launch)}"
            assert picked.body == "general" or is_met(launch)
            counts[picked.body, "fails" if line else "passes"] += 1
    assert general.bodies == {"general": counts.total()}
    return counts


@pytest.mark.parametrize("seed", SEEDS)
def test_both_bodies_do_what_python_does(tmp_path, seed):
    big = np.memmap(tmp_path / "sparse", "u1", "w+", shape=2**32 + 999)
    (tmp_path / "sparse").unlink()
    counts = compare(tmp_path, seed, "cpu", big, kernels=16, starts=6)
    assert counts["fast", "passes"] > 150 and counts["general", "passes"] > 100
    assert counts["fast", "fails"] + counts["general", "fails"] > 20


@pytest.mark.gpu
@pytest.mark.parametrize("path", PATHS)
def test_both_bodies_do_on_a_gpu_what_python_does(tmp_path, path):
    big = (np.arange(4000) % 251).astype("u1")
    counts = compare(tmp_path, PATHS.index(path), path, big, kernels=10, starts=3)
    assert counts["fast", "passes"] > 50 and counts["general", "passes"] > 30
