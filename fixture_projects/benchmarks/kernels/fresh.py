"""Twenty kernels from science and engineering, each with a CUDA C++ twin of the same name."""

import math

from hatch_kernels import Array, Array2D, Array3D, c64, cuda, f32, f64, i32, kernel, u8, u16, u32, u64

FULL_MASK = 0xFFFFFFFF
BINS = 32
MAX_LEVELS = 64
LATENT_HEAT = 2.501e6
HEAT_CAPACITY = 1004.6
MAX_QUERY = 64
SUSCEPTIBLE, EXPOSED, INFECTIOUS, RECOVERED = 0, 1, 2, 3
MAX_STEPS = 511
SYMBOL_BITS = 6


def reflect(i, n):
    if i < 0:
        return -i
    if i >= n:
        return 2 * n - 2 - i
    return i


@kernel
def deconvolution_ratio(
    estimate: Array3D[f32], psf: Array3D[f32], observed: Array3D[u16], ratio: Array3D[f32], background: f32
) -> None:
    """Divide a microscope stack by its blurred estimate, as in a Richardson-Lucy step."""
    x, y, z = cuda.grid(3)
    nz, ny, nx = estimate.shape
    if x >= nx or y >= ny or z >= nz:
        return
    pz, py, px = psf.shape
    blurred = background
    for c in range(pz):
        zz = reflect(z + c - pz // 2, nz)
        for b in range(py):
            yy = reflect(y + b - py // 2, ny)
            for a in range(px):
                xx = reflect(x + a - px // 2, nx)
                blurred += psf[c, b, a] * estimate[zz, yy, xx]
    ratio[z, y, x] = f32(observed[z, y, x]) / max(blurred, 1e-6)


@kernel(block=(16, 16))
def joint_histogram(
    fixed: Array2D[u8], moving: Array2D[u8], affine: Array2D[f32], counts: Array2D[i32]
) -> None:
    """Count pairs of intensities under an affine map, for registration by mutual information."""
    local = cuda.shared.array((BINS, BINS), i32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    for a in range(ty, BINS, 16):
        for b in range(tx, BINS, 16):
            local[a, b] = 0
    cuda.syncthreads()
    x0, y0 = cuda.grid(2)
    step_x, step_y = cuda.gridsize(2)
    for y in range(y0, fixed.shape[0], step_y):
        for x in range(x0, fixed.shape[1], step_x):
            u = affine[0, 0] * f32(x) + affine[0, 1] * f32(y) + affine[0, 2]
            v = affine[1, 0] * f32(x) + affine[1, 1] * f32(y) + affine[1, 2]
            iu, iv = math.floor(u), math.floor(v)
            if 0 <= iu < moving.shape[1] - 1 and 0 <= iv < moving.shape[0] - 1:
                fu, fv = u - f32(iu), v - f32(iv)
                top = (1.0 - fu) * f32(moving[iv, iu]) + fu * f32(moving[iv, iu + 1])
                bottom = (1.0 - fu) * f32(moving[iv + 1, iu]) + fu * f32(moving[iv + 1, iu + 1])
                level = int((1.0 - fv) * top + fv * bottom + 0.5)
                cuda.atomic.add(local, (fixed[y, x] // 8, level // 8), 1)
    cuda.syncthreads()
    for a in range(ty, BINS, 16):
        for b in range(tx, BINS, 16):
            if local[a, b] > 0:
                cuda.atomic.add(counts, (a, b), local[a, b])


@kernel(
    block=(64, 2),
    requires=["tracer.shape == kappa.shape", "tracer.shape == mixed.shape", "len(tracer) <= MAX_LEVELS"],
)
def vertical_mixing(
    tracer: Array3D[f32],
    kappa: Array3D[f32],
    dz: Array[f32],
    wet_levels: Array2D[i32],
    mixed: Array3D[f32],
    dt: f32,
) -> None:
    """Diffuse a tracer down each ocean column, implicitly, with the Thomas algorithm."""
    i, j = cuda.grid(2)
    if j >= tracer.shape[1] or i >= tracer.shape[2]:
        return
    n = wet_levels[j, i]
    upper = cuda.local.array(MAX_LEVELS, f32)
    rhs = cuda.local.array(MAX_LEVELS, f32)
    for k in range(n):
        above = below = f32(0)
        if k > 0:
            above = 2.0 * dt * kappa[k, j, i] / (dz[k] * (dz[k] + dz[k - 1]))
        if k < n - 1:
            below = 2.0 * dt * kappa[k + 1, j, i] / (dz[k] * (dz[k] + dz[k + 1]))
        pivot = 1.0 + above + below
        value = tracer[k, j, i]
        if k > 0:
            pivot -= above * upper[k - 1]
            value += above * rhs[k - 1]
        upper[k] = below / pivot
        rhs[k] = value / pivot
    value = f32(0)
    for k in range(n - 1, -1, -1):
        value = rhs[k] + upper[k] * value
        mixed[k, j, i] = value


def saturation_ratio(t, p):
    e = 611.2 * math.exp(17.67 * (t - 273.15) / (t - 29.65))
    return 0.622 * e / (p - e)


@kernel
def saturation_adjustment(
    temperature: Array[f64],
    water: Array[f64],
    pressure: Array[f64],
    adjusted: Array[f64],
    cloud: Array[f64],
    max_iterations: int,
) -> None:
    """Condense the excess vapour of each air parcel, by Newton's method."""
    i = cuda.grid(1)
    if i >= temperature.size:
        return
    t = temperature[i]
    qs = saturation_ratio(t, pressure[i])
    if water[i] > qs:
        for _ in range(max_iterations):
            residual = t - temperature[i] - LATENT_HEAT / HEAT_CAPACITY * (water[i] - qs)
            slope = 1.0 + LATENT_HEAT / HEAT_CAPACITY * qs * 17.67 * 243.5 / (t - 29.65) ** 2
            change = residual / slope
            t -= change
            qs = saturation_ratio(t, pressure[i])
            if abs(change) < 1e-8:
                break
    adjusted[i] = t
    cloud[i] = max(water[i] - qs, 0.0)


@kernel
def cloud_in_cell(position: Array2D[f32], mass: Array[f32], density: Array3D[f32], box: f32) -> None:
    """Deposit dark-matter particles on a periodic cubic mesh."""
    n = density.shape[0]
    scale = f32(n) / box
    for p in range(cuda.grid(1), position.shape[0], cuda.gridsize(1)):
        x, y, z = position[p, 0] * scale, position[p, 1] * scale, position[p, 2] * scale
        i, j, k = int(x), int(y), int(z)
        fx, fy, fz = x - f32(i), y - f32(j), z - f32(k)
        m = mass[p]
        for a in range(2):
            wx = fx if a else 1.0 - fx
            for b in range(2):
                wy = fy if b else 1.0 - fy
                for c in range(2):
                    wz = fz if c else 1.0 - fz
                    cuda.atomic.add(density, ((i + a) % n, (j + b) % n, (k + c) % n), m * wx * wy * wz)


def minimum_image(d, box):
    return d - box * f32(round(d / box))


@kernel
def ewald_forces(
    position: Array2D[f32],
    charge: Array[f32],
    neighbours: Array2D[i32],
    neighbour_count: Array[i32],
    force: Array2D[f32],
    box: f32,
    alpha: f32,
    cutoff: f32,
) -> None:
    """Sum the real-space part of the Ewald force over each atom's neighbour list."""
    i = cuda.grid(1)
    if i >= charge.size:
        return
    fx = fy = fz = f32(0)
    for slot in range(neighbour_count[i]):
        j = neighbours[slot, i]
        dx = minimum_image(position[i, 0] - position[j, 0], box)
        dy = minimum_image(position[i, 1] - position[j, 1], box)
        dz = minimum_image(position[i, 2] - position[j, 2], box)
        r2 = dx * dx + dy * dy + dz * dz
        if r2 > cutoff * cutoff:
            continue
        ar = alpha * math.sqrt(r2)
        screening = math.erfc(ar) + 1.1283792 * ar * math.exp(-ar * ar)
        strength = 332.06 * charge[i] * charge[j] * screening / (r2 * math.sqrt(r2))
        fx += strength * dx
        fy += strength * dy
        fz += strength * dz
    force[i, 0] = fx
    force[i, 1] = fy
    force[i, 2] = fz


def mix64(h):
    h = (h ^ (h >> 33)) * u64(0xFF51AFD7ED558CCD)
    h = (h ^ (h >> 33)) * u64(0xC4CEB9FE1A85EC53)
    return h ^ (h >> 33)


@kernel
def read_minimizer(reads: Array2D[u8], minimizer: Array[u64], offset: Array[i32], k: i32) -> None:
    """Find the canonical k-mer with the least hash in each read, skipping unknown bases."""
    r = cuda.grid(1)
    if r >= reads.shape[0]:
        return
    mask = (u64(1) << (2 * k)) - u64(1)
    forward = reverse = u64(0)
    best, best_at, run = u64(0xFFFFFFFFFFFFFFFF), -1, 0
    for p in range(reads.shape[1]):
        base = reads[r, p]
        if base > 3:
            run = 0
            continue
        forward = ((forward << 2) | u64(base)) & mask
        reverse = (reverse >> 2) | (u64(3 - base) << (2 * k - 2))
        run += 1
        if run >= k:
            h = mix64(min(forward, reverse))
            if h < best:
                best, best_at = h, p - k + 1
    minimizer[r] = best
    offset[r] = best_at


@kernel(block=128, requires=["queries.shape[1] <= MAX_QUERY", "len(queries) == len(targets)"])
def local_alignment(
    queries: Array2D[u8],
    targets: Array2D[u8],
    substitution: Array2D[i32],
    scores: Array[i32],
    gap_open: i32,
    gap_extend: i32,
) -> None:
    """Score pairs of peptides by Smith-Waterman with affine gaps."""
    pair = cuda.grid(1)
    if pair >= len(queries):
        return
    m = queries.shape[1]
    row = cuda.local.array(MAX_QUERY, i32)
    vertical = cuda.local.array(MAX_QUERY, i32)
    for j in range(m):
        row[j] = 0
        vertical[j] = 0
    best = 0
    for i in range(targets.shape[1]):
        residue = targets[pair, i]
        diagonal = left = horizontal = 0
        for j in range(m):
            vertical[j] = max(vertical[j] - gap_extend, row[j] - gap_open)
            horizontal = max(horizontal - gap_extend, left - gap_open)
            left = max(0, diagonal + substitution[residue, queries[pair, j]], vertical[j], horizontal)
            diagonal = row[j]
            row[j] = left
            best = max(best, left)
    scores[pair] = best


def hashed_uniform(index, seed):
    h = u32(index * 0x9E3779B1 + seed)
    h = u32((h ^ (h >> 16)) * 0x7FEB352D)
    h = u32((h ^ (h >> 15)) * 0x846CA68B)
    return f32((h ^ (h >> 16)) >> 8) / 16777216.0


@kernel
def seir_step(
    state: Array[u8],
    first_contact: Array[i32],
    contacts: Array[i32],
    hours: Array[f32],
    next_state: Array[u8],
    beta: f32,
    onset: f32,
    recovery: f32,
    seed: int,
) -> None:
    """Advance each agent of a contact network by one day of an SEIR epidemic."""
    agent = cuda.grid(1)
    if agent >= state.size:
        return
    current = state[agent]
    draw = hashed_uniform(agent, seed)
    if current == SUSCEPTIBLE:
        exposure = f32(0)
        for e in range(first_contact[agent], first_contact[agent + 1]):
            if state[contacts[e]] == INFECTIOUS:
                exposure += hours[e]
        if draw < 1.0 - math.exp(-beta * exposure):
            current = EXPOSED
    elif current == EXPOSED and draw < onset:
        current = INFECTIOUS
    elif current == INFECTIOUS and draw < recovery:
        current = RECOVERED
    next_state[agent] = current


@kernel(block=128, requires="1 <= steps <= MAX_STEPS")
def american_put(
    spot: Array[f32],
    strike: Array[f32],
    expiry: Array[f32],
    volatility: Array[f32],
    price: Array[f32],
    rate: f32,
    steps: i32,
) -> None:
    """Price one American put in each block, on a binomial tree."""
    values = cuda.shared.array((2, MAX_STEPS + 1), f32)
    option, t = cuda.blockIdx.x, cuda.threadIdx.x
    s, k = spot[option], strike[option]
    dt = expiry[option] / f32(steps)
    move = volatility[option] * math.sqrt(dt)
    growth = math.exp(rate * dt)
    p = (growth - math.exp(-move)) / (math.exp(move) - math.exp(-move))
    up, down = p / growth, (1.0 - p) / growth
    for node in range(t, steps + 1, cuda.blockDim.x):
        values[0, node] = max(k - s * math.exp(move * f32(2 * node - steps)), 0.0)
    cuda.syncthreads()
    side = 0
    for level in range(steps - 1, -1, -1):
        for node in range(t, level + 1, cuda.blockDim.x):
            hold = up * values[side, node + 1] + down * values[side, node]
            values[1 - side, node] = max(hold, k - s * math.exp(move * f32(2 * node - level)))
        side = 1 - side
        cuda.syncthreads()
    if t == 0:
        price[option] = values[side, 0]


@kernel
def credit_loss(
    factors: Array2D[f32],
    sector: Array[i32],
    threshold: Array[f32],
    correlation: Array[f32],
    exposure: Array[f32],
    loss: Array[f64],
) -> None:
    """Give a loan book's expected loss in each scenario of a Gaussian copula."""
    scenario = cuda.grid(1)
    if scenario < loss.size:
        total = f64(0)
        for loan in range(exposure.size):
            rho = correlation[loan]
            z = (threshold[loan] - math.sqrt(rho) * factors[sector[loan], scenario]) / math.sqrt(1.0 - rho)
            default_probability = 0.5 * math.erfc(-z * 0.70710678)
            total += exposure[loan] * default_probability
        loss[scenario] = total


@kernel
def edge_jaccard(
    row_start: Array[i32], source: Array[i32], target: Array[i32], similarity: Array[f32]
) -> None:
    """Compare the sorted neighbour lists at the two ends of each edge."""
    e = cuda.grid(1)
    if e >= target.size:
        return
    u, v = source[e], target[e]
    a, a_end = row_start[u], row_start[u + 1]
    b, b_end = row_start[v], row_start[v + 1]
    degrees = (a_end - a) + (b_end - b)
    common = 0
    while a < a_end and b < b_end:
        x, y = target[a], target[b]
        if x == y:
            common += 1
        if x <= y:
            a += 1
        if y <= x:
            b += 1
    similarity[e] = f32(common) / f32(degrees - common)


def rotate_left(x, n):
    return u32((x << n) | (x >> (32 - n)))


def quarter_round(x, a, b, c, d):
    x[a] += x[b]
    x[d] = rotate_left(x[d] ^ x[a], 16)
    x[c] += x[d]
    x[b] = rotate_left(x[b] ^ x[c], 12)
    x[a] += x[b]
    x[d] = rotate_left(x[d] ^ x[a], 8)
    x[c] += x[d]
    x[b] = rotate_left(x[b] ^ x[c], 7)


@kernel
def chacha20(initial: Array[u32], plain: Array[u32], cipher: Array[u32], blocks: int) -> None:
    """Encrypt one 64-byte block in each thread."""
    i = cuda.grid(1)
    if i >= blocks:
        return
    start = cuda.local.array(16, u32)
    x = cuda.local.array(16, u32)
    for w in range(16):
        start[w] = initial[w]
    start[12] += i
    for w in range(16):
        x[w] = start[w]
    for _ in range(10):
        quarter_round(x, 0, 4, 8, 12)
        quarter_round(x, 1, 5, 9, 13)
        quarter_round(x, 2, 6, 10, 14)
        quarter_round(x, 3, 7, 11, 15)
        quarter_round(x, 0, 5, 10, 15)
        quarter_round(x, 1, 6, 11, 12)
        quarter_round(x, 2, 7, 8, 13)
        quarter_round(x, 3, 4, 9, 14)
    for w in range(16):
        cipher[16 * i + w] = plain[16 * i + w] ^ (x[w] + start[w])


@kernel(block=256, requires="len(start) == len(checksum) + 1")
def packet_crc32(payload: Array[u8], start: Array[i32], checksum: Array[u32]) -> None:
    """Give the CRC-32 of each packet, from a table that the block builds."""
    table = cuda.shared.array(256, u32)
    entry = u32(cuda.threadIdx.x)
    for _ in range(8):
        entry = (entry >> 1) ^ 0xEDB88320 if entry & 1 else entry >> 1
    table[cuda.threadIdx.x] = entry
    cuda.syncthreads()
    packet = cuda.grid(1)
    if packet < len(checksum):
        crc = u32(0xFFFFFFFF)
        for p in range(start[packet], start[packet + 1]):
            crc = table[(crc ^ payload[p]) & 0xFF] ^ (crc >> 8)
        checksum[packet] = crc ^ 0xFFFFFFFF


@kernel
def sar_backprojection(
    echoes: Array2D[c64],
    antenna: Array2D[f64],
    image: Array2D[c64],
    spacing: f64,
    near_range: f64,
    bins_per_metre: f64,
    cycles_per_metre: f64,
) -> None:
    """Form a synthetic-aperture radar image from range-compressed pulses."""
    column, row = cuda.grid(2)
    height, width = image.shape
    if row >= height or column >= width:
        return
    x = (column - 0.5 * width) * spacing
    y = (row - 0.5 * height) * spacing
    total = c64(0)
    for pulse in range(echoes.shape[0]):
        dx, dy, dz = antenna[pulse, 0] - x, antenna[pulse, 1] - y, antenna[pulse, 2]
        distance = math.sqrt(dx * dx + dy * dy + dz * dz)
        place = (distance - near_range) * bins_per_metre
        if 0 <= place < echoes.shape[1] - 1:
            cell = int(place)
            weight = f32(place - cell)
            sample = echoes[pulse, cell] * (1.0 - weight) + echoes[pulse, cell + 1] * weight
            cycles = distance * cycles_per_metre
            phase = f32(cycles - math.floor(cycles)) * 6.2831853
            total += sample * complex(math.cos(phase), math.sin(phase))
    image[row, column] = total


@kernel
def soft_demap(
    received: Array[c64], channel: Array[c64], constellation: Array[c64], llr: Array2D[f32], noise: f32
) -> None:
    """Give the max-log likelihood ratio of each bit of a faded QAM symbol."""
    i = cuda.grid(1)
    if i >= received.size:
        return
    nearest = cuda.local.array((2, SYMBOL_BITS), f32)
    for bit in range(SYMBOL_BITS):
        nearest[0, bit] = 1e30
        nearest[1, bit] = 1e30
    y, h = received[i], channel[i]
    for label in range(constellation.size):
        error = y - h * constellation[label]
        distance = error.real * error.real + error.imag * error.imag
        for bit in range(SYMBOL_BITS):
            if (label >> bit) & 1:
                nearest[1, bit] = min(nearest[1, bit], distance)
            else:
                nearest[0, bit] = min(nearest[0, bit], distance)
    for bit in range(SYMBOL_BITS):
        llr[i, bit] = (nearest[1, bit] - nearest[0, bit]) / noise


def transform(bones, bone, x, y, z):
    return (
        bones[bone, 0, 0] * x + bones[bone, 0, 1] * y + bones[bone, 0, 2] * z + bones[bone, 0, 3],
        bones[bone, 1, 0] * x + bones[bone, 1, 1] * y + bones[bone, 1, 2] * z + bones[bone, 1, 3],
        bones[bone, 2, 0] * x + bones[bone, 2, 1] * y + bones[bone, 2, 2] * z + bones[bone, 2, 3],
    )


@kernel
def skin_vertices(
    rest: Array2D[f32], joints: Array2D[u8], weights: Array2D[f32], bones: Array3D[f32], posed: Array2D[f32]
) -> None:
    """Pose a mesh by linear blend skinning, with up to four bones for each vertex."""
    v = cuda.grid(1)
    if v < rest.shape[0]:
        x, y, z = rest[v, 0], rest[v, 1], rest[v, 2]
        px = py = pz = f32(0)
        for k in range(4):
            w = weights[v, k]
            if w > 0:
                bx, by, bz = transform(bones, joints[v, k], x, y, z)
                px += w * bx
                py += w * by
                pz += w * bz
        posed[v, 0] = px
        posed[v, 1] = py
        posed[v, 2] = pz


@kernel
def column_moments(data: Array2D[f32], moments: Array2D[f32], min_count: i32) -> None:
    """Give each column's mean, variance and skewness in one pass, ignoring missing values."""
    column = cuda.grid(1)
    if column >= data.shape[1]:
        return
    count = 0
    mean = m2 = m3 = f32(0)
    for row in range(data.shape[0]):
        x = data[row, column]
        if math.isnan(x):
            continue
        count += 1
        delta = x - mean
        share = delta / f32(count)
        term = delta * share * f32(count - 1)
        mean += share
        m3 += term * share * f32(count - 2) - 3.0 * share * m2
        m2 += term
    if count >= min_count:
        moments[0, column] = mean
        moments[1, column] = m2 / f32(count - 1)
        moments[2, column] = math.sqrt(f32(count)) * m3 / m2**1.5


def warp_sum(value):
    offset = 16
    while offset > 0:
        value += cuda.shfl_xor_sync(FULL_MASK, value, offset)
        offset //= 2
    return value


@kernel(block=256, requires=["x.shape == y.shape", "len(gamma) == x.shape[1]", "len(beta) == x.shape[1]"])
def group_norm_silu(
    x: Array3D[f32], gamma: Array[f32], beta: Array[f32], y: Array3D[f32], group_size: int, eps: f32
) -> None:
    """Normalise one group of channels in each block, and apply SiLU."""
    partial = cuda.shared.array((2, 8), f32)
    t, sample = cuda.threadIdx.x, cuda.blockIdx.y
    first = cuda.blockIdx.x * group_size
    pixels = x.shape[2]
    total = squares = f32(0)
    for c in range(first, first + group_size):
        for p in range(t, pixels, 256):
            value = x[sample, c, p]
            total += value
            squares += value * value
    total, squares = warp_sum(total), warp_sum(squares)
    if t % 32 == 0:
        partial[0, t // 32] = total
        partial[1, t // 32] = squares
    cuda.syncthreads()
    total = squares = f32(0)
    for warp in range(8):
        total += partial[0, warp]
        squares += partial[1, warp]
    count = f32(group_size * pixels)
    mean = total / count
    scale = 1.0 / math.sqrt(squares / count - mean * mean + eps)
    for c in range(first, first + group_size):
        for p in range(t, pixels, 256):
            value = (x[sample, c, p] - mean) * scale * gamma[c] + beta[c]
            y[sample, c, p] = value / (1.0 + math.exp(-value))


def leg(cities, a, b):
    dx, dy = cities[a, 0] - cities[b, 0], cities[a, 1] - cities[b, 1]
    return int(math.sqrt(dx * dx + dy * dy) + 0.5)


@kernel(block=128, requires=["len(tour) == n", "len(gain) == n", "len(partner) == n"])
def two_opt_moves(
    cities: Array2D[f32], tour: Array[i32], gain: Array[i32], partner: Array[i32], n: i32
) -> None:
    """Find the best 2-opt exchange for each edge of a tour, with one warp for each edge."""
    i, lane = cuda.grid(1) // 32, cuda.threadIdx.x % 32
    if i >= n - 2:
        return
    a, b = tour[i], tour[i + 1]
    removed = leg(cities, a, b)
    best, best_j = 0, -1
    for j in range(i + 2 + lane, n, 32):
        c, d = tour[j], tour[(j + 1) % n]
        saving = removed + leg(cities, c, d) - leg(cities, a, c) - leg(cities, b, d)
        if saving > best:
            best, best_j = saving, j
    offset = 16
    while offset > 0:
        other = cuda.shfl_down_sync(FULL_MASK, best, offset)
        other_j = cuda.shfl_down_sync(FULL_MASK, best_j, offset)
        if other > best or (other == best and other_j < best_j):
            best, best_j = other, other_j
        offset //= 2
    if lane == 0:
        gain[i] = best
        partner[i] = best_j
