"""Compiled kernels give the same results through the runtime on the CPU and on a GPU."""

import asyncio
import pickle

import numpy as np
import pytest


def test_saxpy_gives_numpys_result_by_every_kind_of_call(package):
    x, y = np.random.default_rng(0).integers(-99, 99, (2, 1000)).astype("f4")
    saxpy, arrays = package.samples.saxpy, (package.Buffer.from_host(x), package.Buffer.from_host(y))
    prepared = saxpy.prepare(2.0, *arrays)
    for _ in range(2):
        saxpy(2.0, *arrays), saxpy[4, 256](2.0, *arrays), prepared()
    assert np.array_equal(arrays[1].numpy(), y + 12 * x)


@pytest.mark.parametrize("body", ["fast", "general"])
def test_each_body_gives_the_result(package, monkeypatch, body):
    monkeypatch.setenv("HATCH_KERNELS_BODY", "general" * (body == "general"))
    x, y = package.Buffer.from_host([1, 2, 3], "f32"), package.Buffer.zeros(3)
    launch = package.samples.add_rolled.prepare(x, y, 4)
    for _ in range(100):
        launch()
    assert (launch.body, y.tolist()) == (body, [200, 300, 100])


@pytest.mark.parametrize(
    ("dtype", "value"), [("f16", 0.5), ("bf16", 3.0), ("f32", 2), ("f64", 0.1), ("i32", -7), ("c64", 1 - 2j)]
)
def test_a_generic_kernel_serves_each_type_and_literal(package, dtype, value):
    y = package.Buffer.zeros(4, dtype)
    package.samples.fill(y, value, step=2)
    assert y.tolist() == [value, 0, value, 0]
    package.samples.fill(y, value)
    assert y.numpy().tolist() == [value] * 4


def test_structs_travel_by_value_and_in_arrays(package):
    samples, total = package.samples, package.Buffer.zeros(1)
    particles = package.Buffer.from_host([samples.Particle(n, (0, 0, n), n) for n in range(3)])
    samples.push(samples.Push(samples.Particle(0, (0, 0, 10), 0.5), total), particles)
    assert particles.tolist() == [samples.Particle(n, (0, 0, n + 10), n / 2) for n in range(3)]
    assert total.tolist() == [3]


def test_a_variable_is_set_in_order_with_launches(package):
    samples, outputs = package.samples, [package.Buffer.zeros(4) for _ in range(3)]
    for n, y in enumerate(outputs):
        samples.WEIGHTS.set(np.arange(4) * n)
        samples.slow_copy(y, y, 5)
        samples.weigh(y)
    assert [y.tolist() for y in outputs] == [[0, n, 2 * n, 3 * n] for n in range(3)]
    assert samples.WEIGHTS.get().tolist() == [0, 2, 4, 6]


def test_shared_memory_reaches_past_48_kib_and_stops_at_the_limit(package):
    values = np.arange(20_000, dtype="f4")
    y = package.Buffer.from_host(values)
    package.samples.reverse(y)
    assert np.array_equal(y.numpy(), values[::-1])
    with pytest.raises(ValueError, match="400000 bytes of dynamic shared memory"):
        package.samples.reverse(package.Buffer.zeros(100_000))


def test_a_cooperative_kernel_synchronizes_across_blocks(package):
    values = np.arange(128, dtype="f4")
    y = package.Buffer.from_host(values)
    package.samples.rotate(y)
    assert np.array_equal(y.numpy(), np.roll(values, -32))


def test_a_graph_runs_only_when_it_is_replayed(package):
    x, y, out = package.Buffer.from_host([1, 2], "f32"), package.Buffer.zeros(2), package.Buffer.pinned(2)
    with package.Graph() as graph:
        scratch = package.Buffer.zeros(2)
        package.samples.saxpy(3.0, x, scratch)
        package.samples.saxpy(1.0, scratch, y)
        y.copy_to(out)
    del x, scratch
    assert y.tolist() == [0, 0]
    graph.replay(), graph.replay(package.Stream())
    assert out.tolist() == y.tolist() == [6, 12]


def test_streams_and_events_can_be_awaited_and_timed(package):
    async def main():
        with package.Stream() as stream:
            start = stream.record()
            package.samples.slow_copy(x, y, 2)
            end = stream.record()
            await stream
        assert end.is_done() and stream.is_done()
        return start.elapsed_time(end)

    x, y = package.Buffer.from_host([5], "f32"), package.Buffer.zeros(1)
    package.preload()
    assert asyncio.run(main()) > 0
    assert y.tolist() == [5]


@pytest.mark.parametrize(
    "data",
    [
        np.arange(12, dtype="i2").reshape(3, 4).T[::-1],
        np.arange(3, dtype=">f8"),
        np.array(1.5, "f2"),
        np.zeros((0, 3), "u1"),
        np.array([(1, [2, 3])], [("a", "u1"), ("b", "f4", 2)]),
        memoryview(b"abcdef")[::2],
        [[1, 2], [3, 4]],
        [True, False],
        [1, 2.5j],
    ],
)
def test_host_data_comes_back_as_it_went(package, data):
    expected = np.asarray(data)
    buffer = pickle.loads(pickle.dumps(package.Buffer.from_host(data)))
    assert (buffer.shape, buffer.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    assert np.array_equal(buffer.numpy(), expected)


def test_a_buffer_refuses_what_would_lose_data(package):
    Buffer = package.Buffer
    for kind, pattern, call in (
        (ValueError, "ragged", lambda: Buffer.from_host([[1], [2, 3]])),
        (ValueError, "is 300.*uint8", lambda: Buffer.from_host([300], "u8")),
        (ValueError, "is 300.*int8", lambda: Buffer.from_host(np.array([300]), "i8")),
        (TypeError, "must be an integer", lambda: Buffer.from_host([0.5], "i32")),
        (TypeError, "must be an integer", lambda: Buffer.from_host(np.array([0.5]), "i32")),
        (TypeError, "dtype must be", lambda: Buffer.zeros(1, "f4")),
        (ValueError, "negative", lambda: Buffer.zeros(-1)),
        (MemoryError, "no device holds", lambda: Buffer.zeros((2**40, 2**40))),
        (TypeError, "float64 .* float32", lambda: Buffer.zeros(2).copy_from(np.zeros(2))),
        (ValueError, r"\(3,\) .* \(2,\)", lambda: Buffer.zeros(2).copy_from(np.zeros(3, "f4"))),
        (ValueError, "read-only", lambda: Buffer.zeros(2, "u8").copy_to(b"ab")),
        (ValueError, "cannot reshape", lambda: Buffer.zeros(2).reshape(3)),
    ):
        with pytest.raises(kind, match=pattern):
            call()
