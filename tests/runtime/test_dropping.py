"""What protects an array that is dropped while a launch needs it. On the stand-in driver."""

import gc
import sys
import types
import weakref

import pytest

from tests.runtime.fakes import CuPyArray, Interface, Packed, Storage, Tensor, install_cupy, install_torch

PAGE = 2 << 20
ENOUGH = 250  # launches, for the runtime to ask torch about its segments


def set_up(driver):
    from first import demo
    from first._runtime.runtime.arrays import segments

    driver.use_device(0)
    segments.time = types.SimpleNamespace(perf_counter=lambda: 0.0)  # a slow snapshot puts off the next
    return demo, install_torch()


def add_segment(driver, torch, stream, pool=(0, 0)):
    address = driver.make("cuMemAlloc", 2 * PAGE)
    segment = {"address": address, "total_size": 2 * PAGE, "stream": stream, "segment_pool_id": pool}
    torch.segments.append(segment)
    return segment


def tensor_in(driver, segment, offset=0):
    tensor = Tensor(driver)
    tensor.address = segment["address"] + offset
    return tensor


def ways_to_launch(demo, *arrays):
    from first import Stream

    ours = Stream()
    return [
        lambda: demo.saxpy(1.0, *arrays),
        demo.saxpy.prepare(1.0, *arrays),
        lambda: demo.saxpy[1, 256, ours](1.0, *arrays),
    ]


def test_a_strangers_array_is_kept_until_its_launch_is_done(driver):
    from first import Buffer, Stream, demo

    driver.use_device(0)
    for make in (lambda: Interface(driver), lambda: Packed(Buffer.zeros(8))) * 2:
        driver.set(busy=1)
        y = make()
        watcher = weakref.ref(y)
        demo.bare[1, 8](y)
        del y
        assert watcher()
        driver.set(busy=0)
        Stream.current().synchronize()
        assert not watcher()


@pytest.mark.parametrize("way", range(3))
def test_torch_is_told_at_every_launch_of_a_tensor_from_another_stream_and_soon_of_no_other(driver, way):
    demo, torch = set_up(driver)
    streams = 0, driver.new_stream()
    tensors = [tensor_in(driver, add_segment(driver, torch, stream), PAGE + 512) for stream in streams]
    launch = ways_to_launch(demo, *tensors)[way]
    for torch.current, (home, away) in zip(streams, (tensors, tensors[::-1]), strict=True):
        away.recorded.clear()
        for _ in range(ENOUGH):
            launch()
        assert away.recorded == [torch.current] * ENOUGH
        home.recorded.clear()
        launch()
        assert not home.recorded


@pytest.mark.parametrize("way", range(3))
@pytest.mark.parametrize("changed", range(2))
def test_an_address_that_comes_back_for_another_stream_is_noticed_at_once(driver, way, changed):
    demo, torch = set_up(driver)
    tensors = [tensor_in(driver, add_segment(driver, torch, 0)) for _ in range(2)]
    launch, segment, tensor = ways_to_launch(demo, *tensors)[way], torch.segments[changed], tensors[changed]
    for stream in (0, driver.new_stream(), 0):
        driver.call("fake_reallocate", segment["address"])
        segment["stream"] = stream
        tensor.recorded.clear()
        for _ in range(ENOUGH):
            launch()
        assert (len(tensor.recorded) == ENOUGH) == bool(stream)


def test_memory_beside_a_known_segment_is_not_taken_for_part_of_it(driver):
    demo, torch = set_up(driver)
    segment = add_segment(driver, torch, 0)
    segment["total_size"] = PAGE + 4096
    x, y = tensor_in(driver, segment), tensor_in(driver, segment, PAGE + 4096)
    for _ in range(ENOUGH):
        demo.saxpy(1.0, x, y)
    assert len(x.recorded) < len(y.recorded) == ENOUGH


def test_snapshots_are_rare_even_if_every_launch_meets_a_new_segment(driver):
    demo, torch = set_up(driver)
    y, snapshots = tensor_in(driver, add_segment(driver, torch, 0)), []
    torch.cuda.memory_snapshot = lambda: snapshots.append(1) or torch.segments
    for _ in range(4 * ENOUGH):
        driver.call("fake_reallocate", y.address)
        demo.bare[1, 8](y)
    assert 1 <= len(snapshots) <= 5


def unrecordable(driver, kind):
    """A launcher, and a maker of arrays that only a reference can protect, each with its memory's owner."""
    demo, torch = set_up(driver)
    side = driver.new_stream()
    segment, cupy = add_segment(driver, torch, side), install_cupy()
    torch.backend = "pluggable" if kind == "pluggable allocator" else "native"

    def make(size=4096):
        if "CuPy" in kind:
            cupy.current = side if kind == "CuPy's, on a side stream" else 0
            homes = {"CuPy's, from a side stream": side, "CuPy's, on a side stream": 0}
            array = CuPyArray(driver, stream=homes.get(kind))
            array.data.mem.size = size
            return array, weakref.ref(array.data.mem)
        array = tensor_in(driver, segment) if kind == "over another tensor" else Tensor(driver)
        array.storage = Storage(size, own=kind == "pluggable allocator")
        return array, weakref.ref(array.storage)

    return demo.bare[1, 8], make


KINDS = [
    *("over another library's memory", "over another tensor", "pluggable allocator"),
    *("CuPy's, from a side stream", "CuPy's, on a side stream", "CuPy's, in no pool"),
]


@pytest.mark.parametrize("kind", KINDS)
def test_memory_that_cannot_be_recorded_is_held_while_in_flight_and_no_longer(driver, kind):
    from first import synchronize

    launch, make = unrecordable(driver, kind)
    gc.disable()
    for count in (1, 2, ENOUGH):
        for in_flight in (True, False):
            array, owner = make()
            for _ in range(count):
                launch(array)
            driver.set(busy=1)
            launch(array)
            driver.set(busy=in_flight)
            del array
            assert bool(owner()) == in_flight
            driver.set(busy=0)
            synchronize()
            assert not owner()
    assert not driver.log("sync_event")


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[-1]])
def test_dropping_waits_once_a_gibibyte_is_held_for_dropped_arrays(driver, kind):
    launch, make = unrecordable(driver, kind)
    driver.set(busy=1)
    arrays = [make(400 << 20)[0] for _ in range(3)]
    for index in (0, 0, 0, 1, 2):
        launch(arrays[index])
    del arrays[0], arrays[0]
    assert not driver.log("sync_event")
    del arrays[0]
    assert [line[1] for line in driver.log("sync_event")] == [driver.log("record")[2][2]]


def test_dropping_the_base_of_a_view_frees_its_memory(driver):
    launch, make = unrecordable(driver, KINDS[0])
    (whole, owner), view = make(), Tensor(driver)
    view._base, view.storage = whole, whole.storage
    driver.set(busy=1)
    launch(view)
    del view
    driver.set(busy=0)
    del whole
    assert not owner()


def test_a_release_inside_a_release_lets_go_of_nothing_too_soon(driver):
    from first import Stream
    from first._runtime.runtime.device import driver as calls

    launch, make = unrecordable(driver, KINDS[0])
    driver.set(busy=1)
    (early, _), (late, late_owner) = make(), make()
    launch(early), launch(late)
    doomed, finished = [early], int(driver.log("record")[0][2])
    del early, late

    def is_ready(name, event):
        doomed.clear()  # as the collector might
        return event == finished

    calls.is_ready = is_ready
    Stream.current().synchronize()
    assert late_owner() and not doomed


def test_cupy_arrays_on_their_own_stream_cost_no_event(driver):
    demo, cupy = set_up(driver)[0], install_cupy()
    for cupy.current in (0, driver.new_stream()):
        x, y = (CuPyArray(driver, stream=cupy.current) for _ in range(2))
        for launch in ways_to_launch(demo, x, y)[:2] * 3:
            launch()
    assert len(driver.launches()) == 12 and not driver.log("record")


def test_a_cupy_stream_is_kept_while_it_is_busy_and_idle_ones_do_not_pile_up(driver):
    demo, cupy = set_up(driver)[0], install_cupy()
    cupy.cuda.get_current_stream, watchers = lambda device: stream, []
    for busy in (1, 0):
        driver.set(busy=busy)
        for _ in range(100):
            stream = type("Stream", (), {"ptr": driver.new_stream()})()
            watchers.append(weakref.ref(stream))
            y = CuPyArray(driver, stream=stream.ptr)
            y.data.mem._hatch_kernels_stream = stream.ptr  # as after a launch on an earlier stream
            demo.bare[1, 8](y)
        alive = sum(watcher() is not None for watcher in watchers)
        assert alive == 100 if busy else alive <= 33


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_memory_is_held_on_its_own_stream_if_that_may_be_destroyed(driver, name):
    (demo, torch), cupy, handle = set_up(driver), install_cupy(), driver.new_stream()
    external = type("ExternalStream", (), dict.fromkeys(("ptr", "cuda_stream", "stream_id"), handle))()
    torch.current = handle
    torch.cuda.current_stream = cupy.cuda.get_current_stream = lambda device: external
    y = CuPyArray(driver, stream=handle)
    if name == "torch":
        y = tensor_in(driver, add_segment(driver, torch, handle))
    for _ in range(ENOUGH):
        demo.bare[1, 8](y)
    assert len(driver.log("record")) == ENOUGH


@pytest.mark.parametrize("replayed", [False, True])
def test_the_results_of_torchs_compiled_graphs_are_neither_recorded_nor_held(driver, replayed):
    demo, torch = set_up(driver)
    manager = types.SimpleNamespace(cuda_graphs_thread_pool=(0, 1), in_warmup=False)
    trees = types.SimpleNamespace(get_manager=lambda device, create_if_none_exists: manager)
    sys.modules["torch._inductor.cudagraph_trees"] = trees
    theirs, side = driver.new_stream(), driver.new_stream()
    result, users = (tensor_in(driver, add_segment(driver, torch, theirs, (0, pool))) for pool in (1, 2))
    result.storage = Storage(4096, own=not replayed)
    for torch.current in (0, 0, side, side):
        demo.saxpy(1.0, result, users)
    assert (result.recorded, driver.log("record"), users.recorded) == ([], [], [0, 0, side, side])
    manager.in_warmup = True  # a compiled function's own work on a second stream still needs it
    demo.saxpy(1.0, result, users)
    assert [line[:2] for line in driver.log("record", "wait")] == [
        ["record", str(side)],
        ["wait", str(theirs)],
    ]
    assert not result.recorded
    driver.call("cuStreamBeginCapture", side, 0)
    demo.saxpy(1.0, result, users)
    assert result.recorded == ([] if replayed else [side])
