"""The launch shape and the data for each kernel and its CUDA C++ twin."""

import numpy as np

from benchmarks.inputs import Inputs


def uniform(rng, low, high, shape):
    values = rng.random(shape, np.float32)
    values *= high - low
    values += low
    return values


def random_bytes(rng, count):
    return rng.integers(0, 2**64, -(-count // 8), np.uint64).view(np.uint8)[:count]


def complex_normal(rng, count, deviation):
    return (rng.standard_normal(2 * count, np.float32) * deviation).view(np.complex64)


def starts(lengths):
    return np.concatenate(([0], np.cumsum(lengths))).astype(np.int32)


def linear(threads, block):
    """The grid and the block of a one-dimensional launch."""
    return (-(-threads // block),), (block,)


def deconvolution_ratio(rng):
    shape = (24, 512, 512)
    estimate = uniform(rng, 50, 2000, shape)
    z, y, x = np.ogrid[-3:4, -2:3, -2:3]
    psf = np.exp(-(z**2) / 6 - (y**2 + x**2) / 2).astype(np.float32)
    psf /= psf.sum()
    observed = rng.integers(100, 2200, shape, np.uint16)
    arguments = (estimate, psf, observed, np.zeros_like(estimate), np.float32(100))
    return Inputs((16, 128, 12), (32, 4, 2), arguments, sizes=shape + psf.shape, outputs=(3,))


def joint_histogram(rng):
    n = 7168
    tissue = rng.integers(0, 224, (n // 64, n // 64), np.uint8).repeat(64, 1).repeat(64, 0)
    fixed = tissue + (random_bytes(rng, n * n).reshape(n, n) >> 3)
    moving = 255 - tissue - (random_bytes(rng, n * n).reshape(n, n) >> 3)
    affine = np.array([[0.9991, -0.0043, 11.3], [0.0043, 0.9991, -7.6]], np.float32)
    arguments = (fixed, moving, affine, np.zeros((32, 32), np.int32))
    return Inputs((32, 32), (16, 16), arguments, sizes=(n, n, n, n), outputs=(3,), tolerance=1e-3)


def vertical_mixing(rng):
    nz, ny, nx = shape = (48, 480, 1024)
    tracer = uniform(rng, 0, 2, shape)
    tracer += (22 * np.exp(-np.arange(nz, dtype=np.float32) / 12))[:, None, None]
    kappa = uniform(rng, 1e-5, 1e-2, shape)
    dz = np.geomspace(5, 250, nz, dtype=np.float32)
    basins = rng.integers(24, 60, (ny // 16, nx // 16)) * (rng.random((ny // 16, nx // 16)) > 0.2)
    wet_levels = np.clip(basins.repeat(16, 0).repeat(16, 1) - rng.integers(0, 4, (ny, nx)), 0, nz)
    arguments = (tracer, kappa, dz, wet_levels.astype(np.int32), np.zeros_like(tracer), np.float32(1800))
    return Inputs((nx // 64, ny // 2), (64, 2), arguments, sizes=(ny, nx), outputs=(4,))


def saturation_adjustment(rng):
    n = 5_000_000
    pressure = rng.uniform(4e4, 1e5, n)
    temperature = 215 + 7.5e-4 * pressure + rng.uniform(-8, 8, n)
    vapour_pressure = 611.2 * np.exp(17.67 * (temperature - 273.15) / (temperature - 29.65))
    water = 0.622 * vapour_pressure / pressure * rng.uniform(0.6, 1.3, n)
    arguments = (temperature, water, pressure, np.zeros(n), np.zeros(n), np.int64(20))
    return Inputs(*linear(n, 256), arguments, sizes=(n,), outputs=(3, 4), tolerance=1e-8)


def cloud_in_cell(rng):
    n, mesh, box = 4_000_000, 192, 500
    position = uniform(rng, 0, box, (n // 50, 3)).repeat(50, 0)
    position += 6 * rng.standard_normal((n, 3), np.float32)
    position -= box * np.floor(position / box)
    density = np.zeros((mesh, mesh, mesh), np.float32)
    arguments = (position, uniform(rng, 0.5, 1.5, n), density, np.float32(box))
    return Inputs((2048,), (256,), arguments, sizes=(n, mesh), outputs=(2,))


def ewald_forces(rng):
    side, spacing = 72, 3.1
    n = side**3
    lattice = np.indices((side, side, side), np.float32).reshape(3, n).T
    position = np.ascontiguousarray(lattice * spacing + uniform(rng, -0.6, 0.6, (n, 3)))
    atoms = np.arange(n, dtype=np.int32).reshape(side, side, side)
    shifts = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    shifts = shifts[np.argsort((shifts**2).sum(1), kind="stable")][1:93]
    neighbours = np.stack([np.roll(atoms, shift, (0, 1, 2)).ravel() for shift in shifts])
    count = rng.integers(80, len(shifts) + 1, n, np.int32)
    arrays = (position, uniform(rng, -0.8, 0.8, n), neighbours, count, np.zeros_like(position))
    arguments = (*arrays, np.float32(side * spacing), np.float32(0.39), np.float32(8))
    return Inputs(*linear(n, 128), arguments, sizes=(n,), outputs=(4,))


def read_minimizer(rng):
    n, length = 750_000, 150
    bases = random_bytes(rng, n * length) & 3
    bases[rng.integers(0, bases.size, bases.size // 500)] = 4
    arguments = (bases.reshape(n, length), np.zeros(n, np.uint64), np.zeros(n, np.int32), np.int32(21))
    return Inputs(*linear(n, 128), arguments, sizes=(n, length), outputs=(1, 2), tolerance=0)


def local_alignment(rng):
    pairs, m, length, letters = 80_000, 40, 96, 20
    targets = rng.integers(0, letters, (pairs, length), np.uint8)
    mutations = rng.integers(0, letters, (pairs, m), np.uint8)
    homologue = np.delete(targets[:, 30 : 32 + m], (17, 18), axis=1)
    queries = np.ascontiguousarray(np.where(rng.random((pairs, m)) < 0.4, mutations, homologue))
    mismatch = np.triu(rng.integers(-4, 2, (letters, letters)), 1)
    substitution = (mismatch + mismatch.T + np.diag(rng.integers(4, 10, letters))).astype(np.int32)
    arguments = (queries, targets, substitution, np.zeros(pairs, np.int32), np.int32(11), np.int32(1))
    return Inputs(
        *linear(pairs, 128), arguments, sizes=(pairs, m, length, letters), outputs=(3,), tolerance=0
    )


def seir_step(rng):
    n = 2_500_000
    state = rng.choice(4, n, p=(0.75, 0.06, 0.09, 0.1)).astype(np.uint8)
    first_contact = starts(rng.integers(2, 19, n))
    contacts = rng.integers(0, n, first_contact[-1], np.int32)
    arrays = (state, first_contact, contacts, uniform(rng, 0.1, 8, contacts.size), np.zeros_like(state))
    arguments = (*arrays, np.float32(0.03), np.float32(0.25), np.float32(0.14), np.int64(20_200_311))
    return Inputs(*linear(n, 256), arguments, sizes=(n,), outputs=(4,), tolerance=0, outliers=1e-5)


def american_put(rng):
    n = 4096
    spot, strike = uniform(rng, 70, 130, n), uniform(rng, 80, 120, n)
    expiry, volatility = uniform(rng, 0.25, 2, n), uniform(rng, 0.15, 0.6, n)
    arguments = (spot, strike, expiry, volatility, np.zeros_like(spot), np.float32(0.04), np.int32(400))
    return Inputs((n,), (128,), arguments, sizes=(), outputs=(4,), tolerance=1e-3)


def credit_loss(rng):
    scenarios, loans, sectors = 250_000, 500, 12
    factors = rng.standard_normal((sectors, scenarios), np.float32)
    sector = rng.integers(0, sectors, loans, np.int32)
    threshold, correlation = uniform(rng, -3.2, -1.3, loans), uniform(rng, 0.12, 0.24, loans)
    exposure = rng.lognormal(12, 1, loans).astype(np.float32)
    arguments = (factors, sector, threshold, correlation, exposure, np.zeros(scenarios))
    return Inputs(*linear(scenarios, 128), arguments, sizes=(scenarios, loans), outputs=(5,))


def edge_jaccard(rng):
    nodes = 400_000
    degree = np.minimum(3 + rng.geometric(1 / 14, nodes), 200)
    row_start = starts(degree)
    source = np.arange(nodes, dtype=np.int32).repeat(degree)
    # Positive gaps make each list sorted and distinct. It starts a little before its own node.
    running = np.cumsum(rng.integers(1, 8, source.size, np.int32), dtype=np.int32)
    first = np.clip(np.arange(nodes) - 2 * degree, 0, nodes - 8 * degree)
    target = running + (first - running[row_start[:-1]]).astype(np.int32).repeat(degree)
    arguments = (row_start, source, target, np.zeros(source.size, np.float32))
    return Inputs(*linear(source.size, 256), arguments, sizes=(source.size,), outputs=(3,))


def chacha20(rng):
    blocks = 2_000_000
    initial = rng.integers(0, 2**32, 16, np.uint32)
    initial[:4] = np.frombuffer(b"expand 32-byte k", "<u4")
    initial[12] = 1
    plain = random_bytes(rng, 64 * blocks).view(np.uint32)
    arguments = (initial, plain, np.zeros_like(plain), np.int64(blocks))
    return Inputs(*linear(blocks, 256), arguments, sizes=(), outputs=(2,), tolerance=0)


def packet_crc32(rng):
    packets = 250_000
    start = starts(rng.integers(64, 577, packets))
    arguments = (random_bytes(rng, int(start[-1])), start, np.zeros(packets, np.uint32))
    return Inputs(*linear(packets, 256), arguments, sizes=(packets,), outputs=(2,), tolerance=0)


def sar_backprojection(rng):
    pulses, bins, side = 128, 2048, 1024
    echoes = complex_normal(rng, pulses * bins, 1.0).reshape(pulses, bins)
    antenna = np.array([0.0, -4000.0, 3000.0]) + rng.normal(0, 0.05, (pulses, 3))
    antenna[:, 0] += np.linspace(-60, 60, pulses)
    image = np.zeros((side, side), np.complex64)
    arguments = (echoes, antenna, image, np.float64(0.5), np.float64(4800), np.float64(5), np.float64(64.04))
    return Inputs(
        (side // 16, side // 16), (16, 16), arguments, sizes=(pulses, bins, side, side), outputs=(2,)
    )


def soft_demap(rng):
    n = 3_000_000
    levels = np.array([-7, -5, -1, -3, 7, 5, 1, 3]) / np.sqrt(42)
    constellation = (levels[:, None] + 1j * levels).astype(np.complex64).ravel()
    channel = complex_normal(rng, n, 0.707)
    received = channel * rng.choice(constellation, n) + complex_normal(rng, n, 0.1)
    arguments = (received, channel, constellation, np.zeros((n, 6), np.float32), np.float32(0.02))
    return Inputs(*linear(n, 256), arguments, sizes=(n, constellation.size), outputs=(3,))


def skin_vertices(rng):
    n, patch, bone_count = 7_000_000, 50, 200
    rest = uniform(rng, -1, 1, (n, 3))
    # The vertices of a patch have the same bones and weights.
    joints = rng.integers(0, bone_count, (n // patch, 4), np.uint8)
    weights = uniform(rng, 0.1, 1, joints.shape) * (np.arange(4) < rng.integers(2, 5, (len(joints), 1)))
    weights /= weights.sum(1, keepdims=True)
    bones = uniform(rng, -0.5, 0.5, (bone_count, 3, 4))
    bones[:, :, :3] = np.linalg.qr(rng.standard_normal((bone_count, 3, 3)))[0]
    arguments = (rest, joints.repeat(patch, 0), weights.repeat(patch, 0), bones, np.zeros_like(rest))
    return Inputs(*linear(n, 256), arguments, sizes=(n,), outputs=(4,))


def column_moments(rng):
    rows, columns = 365, 140_000
    data = rng.random((rows, columns), np.float32)
    data *= data
    data *= uniform(rng, 1, 6, columns)
    data.ravel()[rng.integers(0, data.size, data.size // 50)] = np.nan
    arguments = (data, np.zeros((3, columns), np.float32), np.int32(30))
    return Inputs(*linear(columns, 128), arguments, sizes=data.shape, outputs=(1,))


def group_norm_silu(rng):
    samples, channels, pixels, groups = 28, 320, 4096, 32
    x = uniform(rng, -2, 3, (samples, channels, pixels))
    gamma, beta = uniform(rng, 0.5, 1.5, channels), uniform(rng, -0.5, 0.5, channels)
    arguments = (x, gamma, beta, np.zeros_like(x), np.int64(channels // groups), np.float32(1e-5))
    return Inputs((groups, samples), (256,), arguments, sizes=(channels, pixels), outputs=(3,))


def two_opt_moves(rng):
    n = 12_000
    # Small whole coordinates keep squared distances exact, with or without a fused multiply-add.
    cities = rng.integers(0, 2048, (n, 2)).astype(np.float32)
    tour = rng.permutation(n).astype(np.int32)
    arguments = (cities, tour, np.zeros(n, np.int32), np.zeros(n, np.int32), np.int32(n))
    return Inputs(*linear(32 * n, 128), arguments, sizes=(), outputs=(2, 3), tolerance=0)


CASES = [
    deconvolution_ratio,
    joint_histogram,
    vertical_mixing,
    saturation_adjustment,
    cloud_in_cell,
    ewald_forces,
    read_minimizer,
    local_alignment,
    seir_step,
    american_put,
    credit_loss,
    edge_jaccard,
    chacha20,
    packet_crc32,
    sar_backprojection,
    soft_demap,
    skin_vertices,
    column_moments,
    group_norm_silu,
    two_opt_moves,
]
