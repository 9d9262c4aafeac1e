"""Kernels that show what the runtime passed them."""

from typing import Literal, TypeVar

from hatch_kernels import (
    Array,
    Array2D,
    Pointer,
    Strided,
    Vector,
    bf16,
    c64,
    cuda,
    f16,
    f32,
    f64,
    i32,
    i64,
    kernel,
    struct,
    u8,
)

T = TypeVar("T", f16, bf16, f32, f64, i32, c64)
WEIGHTS = cuda.const.array(4, f32)


@struct
class Particle:
    kind: u8
    at: Vector[f32, Literal[3]]
    mass: f64


@struct(align=32)
class Push:
    by: Particle
    total: Pointer[f32]


@kernel(block=256, threads="len(y)", requires="len(x) == len(y)")
def saxpy(a: f32, x: Array[f32], y: Array[f32]) -> None:
    """Add a * x to y."""
    i = cuda.grid(1)
    if i < len(y):
        y[i] = a * x[i] + y[i]


@kernel(threads="len(y)")
def add_rolled(x: Array[f32], y: Array[f32], shift: i32) -> None:
    """Its remainder earns it a fast body."""
    i = cuda.grid(1)
    if i < len(y):
        y[i] += x[(i + shift) % len(x)]


@kernel(threads="len(y)")
def fill(y: Array[T], value: T, step: Literal[1, 2] = 1) -> None:
    i = cuda.grid(1)
    if i < len(y) and i % step == 0:
        y[i] = value


@kernel(threads="y.shape[1], y.shape[0]", requires="x.shape == y.shape")
def gather(x: Strided[Array2D[f32]], y: Array2D[f32]) -> None:
    column, row = cuda.grid(2)
    if row < y.shape[0] and column < y.shape[1]:
        y[row, column] = x[row, column]


@kernel(block=32, threads="len(y)", requires="len(x) == len(y)")
def slow_copy(x: Array[f32], y: Array[f32], milliseconds: i32) -> None:
    """Copy late, so that whatever fails to wait for it shows."""
    for _ in range(milliseconds * 10):
        cuda.nanosleep(100_000)
    i = cuda.grid(1)
    if i < len(y):
        y[i] = x[i]


@kernel(threads="len(particles)")
def push(how: Push, particles: Array[Particle]) -> None:
    i = cuda.grid(1)
    if i < len(particles):
        particles[i].at[2] += how.by.at[2]
        particles[i].mass *= how.by.mass
    if i == 0:
        how.total[0] = len(particles)


@kernel(threads="1")
def tally(how: Push, x: Array[f32]) -> None:
    how.total[0] += how.by.kind + how.by.at[2] + how.by.mass * x[0]


@kernel(block=1, grid="1")
def poke(y: Array[f32], index: i64) -> None:
    y[index] = 1


@kernel(block=4, grid="1")
def weigh(y: Array[f32]) -> None:
    y[cuda.threadIdx.x] = WEIGHTS[cuda.threadIdx.x]


@kernel(block=256, grid="1", shared_bytes="4 * len(y)")
def reverse(y: Array[f32]) -> None:
    tile = cuda.shared.array(0, f32)
    for i in range(cuda.threadIdx.x, len(y), 256):
        tile[i] = y[i]
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, len(y), 256):
        y[i] = tile[len(y) - 1 - i]


@kernel(block=32, threads="len(y)", cooperative=True)
def rotate(y: Array[f32]) -> None:
    i = cuda.grid(1)
    value = y[(i + 32) % len(y)]
    cuda.cg.this_grid().sync()
    y[i] = value
