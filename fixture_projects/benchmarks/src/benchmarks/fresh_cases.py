"""The data and launch shape for each kernel and its twin."""

import numpy as np

from benchmarks.inputs import Inputs


def uniform(rng, low, high, shape):
    values = rng.random(shape, np.float32)
    values *= np.float32(high - low)
    values += np.float32(low)
    return values


def floats(*values):
    return tuple(np.float32(value) for value in values)


def blank(array):
    return np.zeros(array.shape, array.dtype)


def delay_and_sum(rng):
    rf = rng.standard_normal((5, 128, 2048), np.float32)
    angles = np.linspace(-0.15, 0.15, 5, dtype=np.float32)
    element_x = (np.arange(128, dtype=np.float32) - 63.5) * np.float32(3e-4)
    image = np.zeros((768, 512), np.float32)
    arguments = (rf, angles, element_x, image, *floats(7.5e-5, 20e6 / 1540, 1.5))
    return Inputs(
        grid=(32, 48),
        block=(16, 16),
        arguments=arguments,
        sizes=rf.shape + image.shape,
        outputs=(3,),
        tolerance=1e-3,
    )


def sense_unfold(rng):
    coils, half, width, slices = 16, 128, 256, 26
    # The slices lie side by side, and share one slice's maps.
    maps = np.tile(uniform(rng, -1, 1, (coils, 2 * half, 2 * width)).view(np.complex64), slices)
    folded = uniform(rng, -1, 1, (coils, half, 2 * width * slices)).view(np.complex64)
    arguments = (folded, maps, blank(maps[0]), np.float32(0.01))
    return Inputs(grid=(208, 16), block=(32, 8), arguments=arguments, sizes=folded.shape, outputs=(2,))


def spectral_angle(rng):
    bands, height, width, classes = 64, 1000, 1000, 8
    library = uniform(rng, 0.05, 0.6, (classes, bands))
    cover = rng.integers(0, classes, (height // 20, width // 20))
    spectra = (library.T * 1e4).astype(np.uint16)[:, cover].repeat(20, axis=2)
    cube = rng.integers(0, 2048, (bands, height // 20, 20, width), np.uint16)
    cube += spectra[:, :, None]
    cube = cube.reshape(bands, height, width)
    arguments = (cube, library, np.zeros((height, width), np.uint8), np.zeros((height, width), np.float32))
    return Inputs(
        grid=(32, 125), block=(32, 8), arguments=arguments, sizes=(*cube.shape, classes), outputs=(2, 3)
    )


def flow_direction(rng):
    n = 6000
    dem = uniform(rng, 500, 502, (n, n))
    dem += rng.standard_normal(n, np.float32).cumsum()
    dem += rng.standard_normal(n, np.float32).cumsum()[:, None]
    for row, column in rng.integers(0, n - 100, (40, 2)):
        dem[row : row + 100, column : column + 100] = -9999
    arguments = (dem, np.zeros((n, n), np.uint8), blank(dem), *floats(30, -9999))
    return Inputs(grid=(188, 750), block=(32, 8), arguments=arguments, sizes=dem.shape, outputs=(1, 2))


def runoff_ensemble(rng):
    days, members = 365, 200_000
    season = -np.cos(np.arange(days) * 2 * np.pi / 365)
    rain = rng.exponential(7, days) * (rng.random(days) < 0.45)
    temperature = 7 + 11 * season + rng.normal(0, 3, days)
    observed = 0.3 + np.convolve(rain, 0.1 * 0.8 ** np.arange(30))[:days]
    series = (values.astype(np.float32) for values in (rain, temperature, 1.8 + 1.5 * season, observed))
    low, high = (1, 100, 1, 0.5, 0.05, 0.005), (6, 400, 5, 4, 0.4, 0.05)
    parameters = rng.uniform(low, high, (members, 6)).astype(np.float32)
    arguments = (*series, parameters, np.zeros(members, np.float32), np.int64(60))
    return Inputs(
        grid=(1563,), block=(128,), arguments=arguments, sizes=(days, *parameters.shape), outputs=(5,)
    )


def boris_push(rng):
    cells, per_cell = 512, 24
    particles = cells * cells * per_cell
    # The particles are sorted by cell.
    position = uniform(rng, 0, 0.999, (cells, cells, per_cell, 2))
    position[..., 0] += np.arange(cells, dtype=np.float32)[:, None]
    position[..., 1] += np.arange(cells, dtype=np.float32)[:, None, None]
    position = position.reshape(particles, 2)
    momentum = uniform(rng, -1, 1, (particles, 3))
    electric, magnetic = (uniform(rng, -size, size, (cells + 1, cells + 1, 3)) for size in (0.2, 1))
    arguments = (position, momentum, electric, magnetic, blank(position), blank(momentum), *floats(-1, 0.5))
    return Inputs(
        grid=(4096,), block=(256,), arguments=arguments, sizes=(particles, cells + 1), outputs=(4, 5)
    )


def dimuon_spectrum(rng):
    events = 4_000_000
    offsets = np.zeros(events + 1, np.int32)
    offsets[1:] = rng.choice(
        [0, 1, 2, 3, 4, 5, 6], events, p=[0.05, 0.15, 0.4, 0.2, 0.12, 0.05, 0.03]
    ).cumsum()
    muons = int(offsets[-1])
    pt = 3 + 20 * rng.standard_exponential(muons, np.float32)
    eta, phi = uniform(rng, -2.4, 2.4, muons), uniform(rng, -np.pi, np.pi, muons)
    charge = 2 * rng.integers(0, 2, muons, np.int8) - 1
    arguments = (offsets, pt, eta, phi, charge, np.zeros(240, np.int32), *floats(5, 0.5))
    return Inputs(
        grid=(2048,), block=(256,), arguments=arguments, sizes=(events,), outputs=(5,), tolerance=1e-3
    )


def solidify(rng):
    shape = (256, 256, 320)
    phase, heat = rng.random(shape, np.float32), uniform(rng, 0.2, 1.1, shape)
    arguments = (phase, heat, blank(phase), blank(heat), *floats(0.03, 1e-4, 0.01, 3e-4, 1.6))
    return Inputs(grid=(10, 64, 128), block=(32, 4, 2), arguments=arguments, sizes=shape, outputs=(2, 3))


def lddt(rng):
    atoms, count = 3000, 48
    bonds = rng.standard_normal((atoms, 3))
    native = (1.5 * bonds / np.linalg.norm(bonds, axis=1, keepdims=True)).cumsum(axis=0).astype(np.float32)
    models = native + uniform(rng, 0.2, 2.5, (count, 1, 1)) * rng.standard_normal(
        (count, atoms, 3), np.float32
    )
    arguments = (native, models, np.zeros((count, atoms), np.float32), np.float32(15))
    # Rounding can move a pair across a threshold.
    return Inputs(
        grid=(24, count), block=(128,), arguments=arguments, sizes=(atoms,), outputs=(2,), outliers=5e-3
    )


def hodgkin_huxley(rng):
    neurons = 200_000
    ranges = ((-70, -60), (0.04, 0.07), (0.55, 0.65), (0.3, 0.34))
    state = np.stack([uniform(rng, low, high, neurons) for low, high in ranges])
    current = uniform(rng, 0, 20, neurons)
    arguments = (state, current, blank(state), np.zeros(neurons, np.int32), np.float32(0.025), np.int32(240))
    # A neuron near its threshold magnifies rounding.
    return Inputs(
        grid=(782,),
        block=(256,),
        arguments=arguments,
        sizes=(neurons,),
        outputs=(2, 3),
        tolerance=1e-3,
        outliers=1e-3,
    )


def garch_likelihood(rng):
    assets, days, count = 100, 750, 1000
    returns = rng.standard_t(6, (assets, days)) * rng.uniform(0.005, 0.02, (assets, 1))
    candidates = rng.uniform((1e-6, 0.01, 0, 0.7, 4), (2e-5, 0.08, 0.08, 0.87, 12), (count, 5))
    arguments = (returns, candidates, np.zeros((assets, count)))
    return Inputs(
        grid=(8, assets),
        block=(128, 1),
        arguments=arguments,
        sizes=(assets, days, count),
        outputs=(2,),
        tolerance=1e-9,
    )


def two_opt(rng):
    n = 12_000
    cities = uniform(rng, 0, 1000, (n, 2))
    # The tour sweeps the map in strips.
    tour = np.lexsort((cities[:, 0], cities[:, 1] // 25)).astype(np.int32)
    arguments = (cities, tour, np.zeros(n, np.float32), np.zeros(n, np.int32), np.int32(n))
    return Inputs(grid=(n // 8,), block=(256,), arguments=arguments, sizes=(), outputs=(2, 3), outliers=5e-3)


def flow_shop(rng):
    schedules, jobs, machines = 100_000, 100, 20
    orders = rng.permuted(np.tile(np.arange(jobs, dtype=np.int16), (schedules, 1)), axis=1)
    duration = rng.integers(1, 100, jobs * machines, np.int32)
    due = rng.integers(1500, 7000, jobs, np.int32)
    makespan = np.zeros(schedules, np.int32)
    arguments = (orders, duration, due, makespan, blank(makespan), np.int64(jobs), np.int64(machines))
    return Inputs(
        grid=(782,), block=(128,), arguments=arguments, sizes=(schedules,), outputs=(3, 4), tolerance=0
    )


def ldpc_check_update(rng):
    checks, variables, frames = 4096, 8192, 1280
    row_start = np.zeros(checks + 1, np.int32)
    row_start[1:] = rng.integers(4, 11, checks).cumsum()
    edges = int(row_start[-1])
    variable = rng.integers(0, variables, edges, np.int32)
    belief, message = uniform(rng, -8, 8, (variables, frames)), uniform(rng, -2, 2, (edges, frames))
    arguments = (row_start, variable, belief, message, blank(message), np.float32(0.75))
    return Inputs(grid=(10, 2048), block=(128, 2), arguments=arguments, sizes=(checks, frames), outputs=(4,))


def reed_solomon_syndromes(rng):
    count = 40_000
    cycle = [1]
    for _ in range(254):
        cycle.append((cycle[-1] << 1) ^ (0x11D if cycle[-1] & 0x80 else 0))
    powers = np.resize(np.array(cycle, np.uint8), 512)
    logs = np.zeros(256, np.uint8)
    logs[cycle] = np.arange(255)
    # A geometric sequence is a codeword unless its ratio is one of the 32 roots, and so is a sum of them.
    basis = powers[(rng.integers(0, 255, (222, 1)) + np.outer(np.arange(33, 255), np.arange(255))) % 255]
    words = np.bitwise_xor.reduce(basis[rng.integers(0, 222, (5, count))])
    errors = count // 2
    words[rng.integers(0, count, errors), rng.integers(0, 255, errors)] ^= rng.integers(
        1, 256, errors, np.uint8
    )
    arguments = (words, powers, logs, np.zeros((count, 32), np.uint8), np.zeros(count, np.uint8))
    return Inputs(
        grid=(count // 8,), block=(32, 8), arguments=arguments, sizes=words.shape, outputs=(3, 4), tolerance=0
    )


def motion_search(rng):
    height, width = 1440, 2560
    scene = rng.integers(0, 224, (height // 4, width // 4), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    previous = scene + rng.integers(0, 32, scene.shape, np.uint8)
    frame = np.roll(scene, (3, -5), axis=(0, 1)) + rng.integers(0, 32, scene.shape, np.uint8)
    down, across = height // 16, width // 16
    arguments = (frame, previous, np.zeros((down, across, 3), np.int32), np.int32(4))
    return Inputs(
        grid=(across, down),
        block=(16, 16),
        arguments=arguments,
        sizes=(height, width, across),
        outputs=(2,),
        tolerance=0,
    )


def nv12_to_rgb(rng):
    width, height, frames = 1920, 1080, 24
    video = rng.integers(0, 256, frames * height * width * 3 // 2, np.uint8)
    rgb = np.zeros(frames * height * width * 3, np.uint8)
    arguments = (video, rgb, np.int64(width), np.int64(height), np.int64(frames))
    return Inputs(
        grid=(60, 135, frames), block=(32, 8, 1), arguments=arguments, sizes=(), outputs=(1,), tolerance=0
    )


def cloth_step(rng):
    n, spacing = 2400, 0.01
    along = np.arange(n, dtype=np.float32) * np.float32(spacing)
    position = uniform(rng, -0.002, 0.002, (n, n, 3))
    position[..., 0] += along
    position[..., 1] += along[:, None]
    position[..., 2] += 0.2 + 0.25 * np.outer(np.sin(along), np.cos(along))
    velocity = uniform(rng, -0.5, 0.5, position.shape)
    arguments = (position, velocity, blank(position), blank(velocity), *floats(spacing, 3e4, 1, 1e-3))
    return Inputs(
        grid=(150, 150), block=(16, 16), arguments=arguments, sizes=(n, n), outputs=(2, 3), outliers=1e-6
    )


def batched_cholesky(rng):
    count, n = 16_000, 30
    entries = rng.random((count, n, n))
    matrices = entries + entries.transpose(0, 2, 1)
    matrices += n * np.eye(n)
    return Inputs(
        grid=(count,),
        block=(32,),
        arguments=(matrices, blank(matrices)),
        sizes=(n,),
        outputs=(1,),
        tolerance=1e-10,
    )


def group_norm_silu(rng):
    batch, channels, pixels, groups = 32, 320, 4096, 32
    x = uniform(rng, -2, 3, (batch, channels, pixels))
    weight, bias = uniform(rng, 0.5, 1.5, channels), uniform(rng, -0.5, 0.5, channels)
    arguments = (x, weight, bias, blank(x), np.int32(groups), np.float32(1e-5))
    return Inputs(
        grid=(groups, batch), block=(512,), arguments=arguments, sizes=(channels, pixels), outputs=(3,)
    )


CASES = [
    delay_and_sum,
    sense_unfold,
    spectral_angle,
    flow_direction,
    runoff_ensemble,
    boris_push,
    dimuon_spectrum,
    solidify,
    lddt,
    hodgkin_huxley,
    garch_likelihood,
    two_opt,
    flow_shop,
    ldpc_check_update,
    reed_solomon_syndromes,
    motion_search,
    nv12_to_rgb,
    cloth_step,
    batched_cholesky,
    group_norm_silu,
]
