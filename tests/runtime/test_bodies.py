"""Every route to the driver picks the body that the launch's arguments allow."""

import ctypes
import os

import numpy as np
import pytest

from hatch_kernels import manifest as m
from hatch_kernels import runtime
from hatch_kernels.runtime.device.images import Code
from hatch_kernels.runtime.interop.codegen import FunctionBuilder
from hatch_kernels.runtime.interop.torch.framework import Torch
from hatch_kernels.runtime.launch.reference.launches import Launch, Program
from tests.language import harness
from tests.runtime import fakes, packages
from tests.runtime.packages import F32, I32, VECTOR

N = ("value", 2)
SMALL = m.FastBody(
    "k_fast",
    (("<=", ("number", 0), N), ("<=", ("*", ("grid", 0), ("block", 0)), ("number", 4096))),
    aligned=((1, 16),),
    disjoint=((0, 1),),
)
OFTEN = 300  # enough for graphs to be made


def launcher(driver, fast=SMALL, registers=None, parameters=None, **options):
    driver.use_device(0)
    parameters = parameters or {"x": VECTOR, "y": VECTOR, "n": I32, "a": F32}
    kernel = packages.kernel("k", parameters, fast=fast, **{"threads": packages.over(1), **options})
    artifact = packages.artifact("demo", [kernel], registers=registers)
    program = Program(kernel, Code(artifact.module, lambda file, _: artifact.files[file]))
    names = ", ".join(parameters)
    return runtime.Launcher(eval(f"lambda {names}: ({names},)"), lambda: program)


def buffers():
    return runtime.Buffer.empty(8), runtime.Buffer.empty(8)


def ran(driver, kinds=("launch", "node")):
    """The bodies since the last time."""
    found = ["fast" if each.symbol == "k_fast" else "general" for each in driver.launches(*kinds)]
    driver.forget()
    return found


def count_calls(owner, name):
    calls, original = [], getattr(owner, name)
    setattr(owner, name, lambda *arguments: calls.append(1) or original(*arguments))
    return calls


@pytest.mark.parametrize("a", ["same", "fresh"])
def test_alternating_bodies_share_one_fast_path_and_get_their_own_graphs(driver, a):
    k, (x, y) = launcher(driver), buffers()
    k(x, y, 1, 0.0)
    references, written = count_calls(Launch, "__init__"), count_calls(FunctionBuilder, "finish")
    driver.forget()
    for turn in range(OFTEN):
        for n in (0, -1):
            k(x, y, n, float(turn * (a == "fresh")))
    assert [each.symbol for each in driver.replayed()[-2:]] == ["k_fast", "k"]
    assert ran(driver) == ["fast", "general"] * OFTEN
    assert not references and not written


@pytest.mark.parametrize("first", [0, -1])
def test_a_graph_whose_arguments_are_updated_never_serves_the_other_body(driver, first):
    k, (x, y) = launcher(driver), buffers()
    for turn in range(OFTEN):
        k(x, y, first, float(turn))
    assert driver.replayed()
    driver.forget()
    k(x, y, 5, 0.5), k(x, y, -5, 0.5), k(y, y, 5, 0.5), k[17, 256](x, y, 5, 0.5), k[16, 256](x, y, 5, 0.5)
    assert ran(driver) == ["fast", "general", "general", "general", "fast"]


def test_a_recurring_launch_keeps_its_body_inside_a_foreign_capture(driver):
    k, torch = launcher(driver), fakes.install_torch()
    x, y, torch.current = fakes.Tensor(driver), fakes.Tensor(driver), driver.new_stream()
    for _ in range(OFTEN):
        k(x, y, 0, 1.0), k(x, y, -1, 1.0)
    assert driver.replayed()
    driver.call("cuStreamBeginCapture", torch.current, 2)
    k(x, y, 0, 1.0), k(x, y, -1, 1.0), k(x, y, -1, 2.0), k(x, y, 0, 2.0)
    assert ran(driver, ["capture"]) == ["fast", "general", "general", "fast"]


def test_a_graph_captures_each_launch_with_its_body(driver):
    k, (x, y) = launcher(driver), buffers()
    with runtime.Graph():
        k(x, y, 0, 1.0), k(x, x, 0, 1.0)
    assert ran(driver, ["capture"]) == ["fast", "general"]


@pytest.mark.parametrize("has_guard", [False, True])
def test_arrays_may_touch_and_be_empty_but_not_share_a_byte(driver, has_guard):
    k, _ = launcher(driver), fakes.install_torch()
    if has_guard:
        Torch.tensor_guard = staticmethod(fakes.tensor_guard)
    x, y = fakes.Tensor(driver), fakes.Tensor(driver)
    y.address += 256
    cases = [(-32, 8, "fast"), (-28, 8, "general"), (28, 8, "general"), (32, 8, "fast"), (8, 0, "fast")]
    for gap, length, body in cases * 3:
        x.address, x.shape = y.address + gap, (length,)
        prepared = k.prepare(x, y, 0, 1.0)
        for _ in range(30):
            k(x, y, 0, 1.0), prepared()
        assert set(ran(driver)) == {body}


def test_a_prepared_launch_changes_body_when_its_tensor_moves(driver):
    k, _ = launcher(driver), fakes.install_torch()
    x, y = fakes.Tensor(driver), fakes.Tensor(driver)
    prepared = k.prepare(x, y, 0, 1.0)
    for step, body in [(0, "fast"), (4, "general"), (12, "fast")]:
        y.address += step
        for _ in range(OFTEN):
            prepared()
        assert set(ran(driver)) == {body} == {prepared.body}


def test_a_prepared_launch_says_what_keeps_it_from_the_fast_body(driver):
    k, (x, y) = launcher(driver), buffers()
    assert k.prepare(x, y, 0, 1.0).why_general is None
    for prepared, need in [
        (k.prepare(x, y, -3, 1.0), "0 <= n (n = -3)"),
        (k[65, 64].prepare(x, y, 0, 1.0), "grid.x * block.x <= 4096 (grid.x = 65, block.x = 64)"),
        (k.prepare(x, fakes.Interface(driver, offset=4), 0, 1.0), "y is aligned to 16 bytes"),
        (k.prepare(x, x, 0, 1.0), "x and y do not overlap"),
    ]:
        assert (prepared.body, prepared.why_general) == ("general", f"the fast body needs that {need}")
    assert launcher(driver, None).prepare(x, y, 0, 1.0).why_general == "the kernel has no fast body"


def test_conditions_read_struct_fields_and_unsigned_and_literal_values(driver):
    outer = m.lay_out_struct("Outer", [("scale", F32), ("origin", packages.POINT)])
    total = ("+", ("value", 0, "origin", "tag"), ("value", 3))
    fast = m.FastBody("k_fast", (("<", ("number", 0), ("value", 2)), ("==", total, ("number", 203))))
    parameters = {"outer": outer, "y": VECTOR, "n": m.Scalar("u64"), "tile": m.Fixed(3)}
    k, (_, y) = launcher(driver, fast, parameters=parameters), buffers()
    record = np.zeros((), runtime.elements.to_numpy(runtime.elements.of_data(outer)))
    for tag, n, body in [(200, 2**63, "fast"), (201, 2**63, "general"), (200, 0, "general")] * 2:
        record["origin"]["tag"] = tag
        for _ in range(30):
            k(record[()], y, n, 3)
        assert set(ran(driver)) == {body}


def test_the_environment_can_force_the_general_body(driver):
    k, (x, y) = launcher(driver), buffers()
    os.environ["HATCH_KERNELS_BODY"] = "fast"
    with pytest.raises(ValueError, match="HATCH_KERNELS_BODY must be 'general' or empty, not 'fast'"):
        k(x, y, 0, 1.0)
    os.environ["HATCH_KERNELS_BODY"] = "general"
    prepared = k.prepare(x, y, 0, 1.0)
    for _ in range(OFTEN):
        k(x, y, 0, 1.0), prepared()
    assert set(ran(driver)) == {"general"} and prepared.why_general == "HATCH_KERNELS_BODY=general is set"


def test_a_block_that_is_too_large_for_the_fast_body_runs_the_general_one(driver):
    k, (x, y) = launcher(driver, registers={"k_fast": 128}), buffers()
    for _ in range(OFTEN):
        k[1, 512](x, y, 0, 1.0), k[1, (32, 17)](x, y, 0, 1.0)
    assert ran(driver) == ["fast", "general"] * OFTEN
    assert "no room for the fast body" in k[1, 1024].prepare(x, y, 0, 1.0).why_general


def test_a_block_that_only_the_fast_body_takes_runs_if_it_may(driver):
    k, (x, y) = launcher(driver, registers={"k": 128}), buffers()
    for _ in range(OFTEN):
        k[1, 1024](x, y, 0, 1.0), k[1, 512](x, y, -1, 1.0)
        with pytest.raises(ValueError, match="has 1024 threads, and this kernel can have 512"):
            k[1, 1024](x, y, -1, 1.0)
    assert ran(driver) == ["fast", "general"] * OFTEN


@pytest.mark.parametrize("heavy", ["k", "k_fast"])
def test_a_cooperative_grid_runs_on_a_body_that_holds_it(driver, heavy):
    k = launcher(driver, SMALL._replace(conditions=()), {heavy: 64}, cooperative=True)
    x, y = buffers()
    k[10, 1024](x, y, 0, 1.0), k[20, 1024](x, y, 0, 1.0)
    assert ran(driver) == ["fast", "fast" if heavy == "k" else "general"]
    for grid, first in [(21, x), (11 if heavy == "k" else 21, y)]:
        with pytest.raises(ValueError, match="needs all its"):
            k[grid, 1024](first, y, 0, 1.0)


@pytest.mark.parametrize(("registers", "body"), [(32, "fast"), (64, "general")])
def test_a_large_cluster_keeps_the_general_bodys_blocks_on_each_sm(driver, registers, body):
    k, (x, y) = launcher(driver, registers={"k_fast": registers}, cluster=(16, 1, 1)), buffers()
    k(x, y, 0, 1.0), k(x, y, 0, 1.0)
    assert driver.log("large_clusters") == [["large_clusters", "k"], ["large_clusters", "k_fast"]]
    assert ran(driver) == [body] * 2


def test_both_bodies_opt_in_to_shared_memory(driver):
    k, (x, y) = launcher(driver), buffers()
    for shared, n in [(0, 0), (60_000, 0), (60_000, -1), (90_000, -1), (90_000, 0)]:
        k[1, 32, None, shared](x, y, n, 1.0)
    assert ran(driver) == ["fast", "fast", "general", "general", "fast"]


def test_preload_loads_both_bodies_and_they_report_failures_in_one_place(driver):
    k, (x, y) = launcher(driver, checks=packages.CHECKS), buffers()
    runtime.preload(k)
    assert driver.log("function") == [["function", "k"], ["function", "k_fast"]]
    driver.forget()
    k(x, y, -1, 1.0), k(x, y, 0, 1.0)
    general, fast = driver.launches()
    assert not driver.log("function", "load") and general.parameters[-1] == fast.parameters[-1]
    ctypes.c_uint32.from_address(fast.words(-1)[0]).value = 2
    driver.set(poison=719)
    with pytest.raises(runtime.KernelError, match=r"demo\.py:12"):
        runtime.synchronize()
    driver.set(poison=0)


def test_the_cpu_target_compiles_only_the_body_that_it_runs(tmp_path):
    source = (
        "@kernel(threads='1')\ndef k(x: Array[f32], y: Array[f32], n: i32):\n    y[0] = x[n % (len(y) + 2)]"
    )
    artifact = harness.compile_file(harness.write_source(tmp_path, source), "cpu")
    (kernel,) = artifact.module.kernels
    (entry,) = kernel.entries
    assert set(entry.symbols) <= set(artifact.module.images[0].symbols)
    fast = entry.fast._replace(disjoint=((0, 1),))
    kernel = kernel._replace(entries=(entry._replace(fast=fast),))
    program = Program(kernel, Code(artifact.module, lambda file, _: artifact.files[file]))
    k, compiled = (
        runtime.Launcher(lambda x, y, n: (x, y, n), lambda: program),
        program.code.cpu("k")._compiled,
    )
    x, y = (runtime.Buffer.from_host(each, "f32", device="cpu") for each in ([1, 2], [0]))
    k(x, y, 1)
    assert (y.tolist(), list(compiled)[1:]) == ([2], [f"kernel.{fast.symbol}"])
    k(x, x, 1)
    assert (x.tolist(), list(compiled)[2:]) == ([2, 2], [f"kernel.{entry.symbol}"])
    for target in (x, y):
        with pytest.raises(runtime.KernelError, match="index 2, length 2"):
            k(x, target, 2)
