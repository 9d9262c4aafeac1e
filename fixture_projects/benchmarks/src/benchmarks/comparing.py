"""Checks and times the same kernels from several compilers, in interleaved rounds."""

import functools
import os
import statistics
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import cupy as cp
import numpy as np

ROUNDS, BATCH_MS = 7, 3


@dataclass
class Case:
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple
    sizes: tuple[int, ...]  # what the C++ kernel takes after the arguments
    expected: dict[int, cp.ndarray]  # by position
    flops: float = 0
    tolerance: float = 1e-4  # of the largest value
    outliers: float = 0  # the share of values that rounding may send another way
    initial: dict[int, cp.ndarray] = field(default_factory=dict)  # of outputs that do not start as zeros

    @property
    def bytes(self) -> int:
        """Each array crosses the memory bus once, and saxpy's output twice."""
        arrays = [argument for argument in self.arguments if isinstance(argument, cp.ndarray)]
        return sum(array.nbytes for array in arrays) + arrays[-1].nbytes * (self.name == "saxpy")


def random(*shape: int) -> cp.ndarray:
    return cp.random.random(shape, cp.float32)


def zeros(*shape: int, dtype: str = "f4") -> cp.ndarray:
    return cp.zeros(shape, dtype)


def from_nvcc(name, folder):
    source, cubin = Path(__file__).with_name(f"{name}.cu"), folder / f"{name}.cubin"
    subprocess.run(["nvcc", "-O3", "-arch=native", "-cubin", source, "-o", cubin], check=True)
    module = cp.RawModule(path=str(cubin))

    def bind(case):
        arguments = (*case.arguments, *map(np.int32, case.sizes))
        return functools.partial(module.get_function(case.name), case.grid, case.block, arguments)

    return bind


def from_ours(module):
    return lambda case: functools.partial(getattr(module, case.name)[case.grid, case.block], *case.arguments)


def from_general_body(module):
    def bind(case):
        with mock.patch.dict(os.environ, HATCH_KERNELS_BODY="general"):
            return getattr(module, case.name)[case.grid, case.block].prepare(*case.arguments)

    return bind


def faults(case, way, launch):
    for position in case.expected:
        case.arguments[position][...] = case.initial.get(position, 0)
    launch()
    for position, expected in case.expected.items():
        wide = np.result_type(expected.dtype, np.float32)  # in which a difference cannot wrap
        close = abs(case.arguments[position].astype(wide) - expected) <= case.tolerance * abs(expected).max()
        if (wrong := int((~close).sum())) > case.outliers * close.size:
            yield f"{case.name} from {way} has {wrong:,} wrong values of {close.size:,}"


def milliseconds(launch, count):
    start, end = cp.cuda.Event(), cp.cuda.Event()
    launch()  # the GPU is then busy while the timed launches are queued
    start.record()
    for _ in range(count):
        launch()
    end.record()
    end.synchronize()
    return cp.cuda.get_elapsed_time(start, end) / count


def limits():
    """Bytes and f32 operations a millisecond: the memory's and the cores' peak rates."""
    device = cp.cuda.Device().attributes
    bandwidth = 2 * device["MemoryClockRate"] * device["GlobalMemoryBusWidth"] / 8
    return bandwidth, 2 * 128 * device["MultiProcessorCount"] * device["ClockRate"]


def compare(cases, ways):
    """Print each kernel's time for the first way, and the others' times as ratios to it."""
    (base, _), *others = ways.items()
    bandwidth, arithmetic = limits()
    ratios, wrong = {way: [] for way, _ in others}, []
    print(f"{'':22}{'floor, ms':>18}{base + ', ms':>10}", *(f"{way:>10}" for way in ratios))
    for case in cases:
        launches = {way: bind(case) for way, bind in ways.items()}
        wrong += (fault for way, launch in launches.items() for fault in faults(case, way, launch))
        count = max(1, round(BATCH_MS / milliseconds(launches[base], 1)))
        rounds = [{way: milliseconds(each, count) for way, each in launches.items()} for _ in range(ROUNDS)]
        for way in ratios:
            ratios[way].append(statistics.median(times[way] / times[base] for times in rounds))
        floor, kind = max((case.bytes / bandwidth, "memory"), (case.flops / arithmetic, "arithmetic"))
        time = statistics.median(times[base] for times in rounds)
        print(
            f"{case.name:22}{kind:>11}{floor:7.3f}{time:10.3f}", *(f"{r[-1]:10.3f}" for r in ratios.values())
        )
    print(f"{'geometric mean':50}", *(f"{statistics.geometric_mean(r):10.3f}" for r in ratios.values()))
    if wrong:
        raise SystemExit("\n".join(wrong))
