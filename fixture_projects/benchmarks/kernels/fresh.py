"""Kernels from science and engineering, in Numba's style. Each has a CUDA C++ twin of the same name."""

import math

from hatch_kernels import Array, Array2D, Array3D, c64, cuda, f32, f64, i8, i16, i32, kernel, u8, u16

FULL_MASK = 0xFFFFFFFF
D8_ROW = (0, 1, 1, 1, 0, -1, -1, -1)
D8_COLUMN = (1, 1, 0, -1, -1, -1, 0, 1)
MASS_BINS = 240
ATOM_TILE = 128
MAX_MACHINES = 32
MACROBLOCK = 16
SEARCH = 8
ORDER = 32


@kernel
def delay_and_sum(
    rf: Array3D[f32],
    angles: Array[f32],
    element_x: Array[f32],
    image: Array2D[f32],
    pixel: f32,
    samples_per_metre: f32,
    f_number: f32,
) -> None:
    """Beamform compounded ultrasound plane waves, with a Hann aperture."""
    column, row = cuda.grid(2)
    if row >= image.shape[0] or column >= image.shape[1]:
        return
    x = f32(column - image.shape[1] // 2) * pixel
    z = f32(row + 1) * pixel
    half_aperture = z / (2.0 * f_number)
    total = f32(0)
    for a in range(rf.shape[0]):
        transmit = z * math.cos(angles[a]) + x * math.sin(angles[a])
        for e in range(rf.shape[1]):
            dx = x - element_x[e]
            if abs(dx) > half_aperture:
                continue
            delay = (transmit + math.sqrt(dx * dx + z * z)) * samples_per_metre
            s = int(delay)
            if 0 <= s < rf.shape[2] - 1:
                t = delay - f32(s)
                weight = 0.5 + 0.5 * math.cos(math.pi * dx / half_aperture)
                total += weight * ((1.0 - t) * rf[a, e, s] + t * rf[a, e, s + 1])
    image[row, column] = total


def norm2(z):
    return z.real * z.real + z.imag * z.imag


@kernel
def sense_unfold(folded: Array3D[c64], maps: Array3D[c64], image: Array2D[c64], ridge: f32) -> None:
    """Unfold a twice-undersampled MRI scan from its coils' sensitivity maps."""
    x, y = cuda.grid(2)
    coils, half, width = folded.shape
    if y < half and x < width:
        a = ridge
        d = ridge
        b = c64(0)
        top = c64(0)
        bottom = c64(0)
        for c in range(coils):
            s0 = maps[c, y, x]
            s1 = maps[c, y + half, x]
            signal = folded[c, y, x]
            a += norm2(s0)
            d += norm2(s1)
            b += s0.conjugate() * s1
            top += s0.conjugate() * signal
            bottom += s1.conjugate() * signal
        scale = 1.0 / (a * d - norm2(b))
        image[y, x] = (top * d - b * bottom) * scale
        image[y + half, x] = (bottom * a - b.conjugate() * top) * scale


@kernel
def spectral_angle(
    cube: Array3D[u16], library: Array2D[f32], label: Array2D[u8], angle: Array2D[f32]
) -> None:
    """Label each hyperspectral pixel with the library spectrum at the smallest angle to it."""
    x, y = cuda.grid(2)
    bands, height, width = cube.shape
    if x >= width or y >= height:
        return
    best = f32(math.pi)
    best_class = 0
    for k in range(library.shape[0]):
        dot = f32(0)
        pixel_norm = f32(0)
        class_norm = f32(0)
        for b in range(bands):
            reflectance = f32(cube[b, y, x]) * 1e-4
            dot += reflectance * library[k, b]
            pixel_norm += reflectance * reflectance
            class_norm += library[k, b] * library[k, b]
        theta = math.acos(min(dot / math.sqrt(pixel_norm * class_norm), 1.0))
        if theta < best:
            best = theta
            best_class = k
    label[y, x] = best_class
    angle[y, x] = best


@kernel
def flow_direction(
    dem: Array2D[f32], direction: Array2D[u8], slope: Array2D[f32], cell: f32, no_data: f32
) -> None:
    """Find each terrain cell's D8 drainage direction and its slope that way."""
    column, row = cuda.grid(2)
    rows, columns = dem.shape
    if row >= rows or column >= columns:
        return
    centre = dem[row, column]
    steepest = f32(0)
    code = 0
    if centre != no_data:
        for k in range(8):
            r = row + D8_ROW[k]
            c = column + D8_COLUMN[k]
            if r < 0 or r >= rows or c < 0 or c >= columns or dem[r, c] == no_data:
                continue
            run = cell * 1.4142135 if k % 2 == 1 else cell
            drop = (centre - dem[r, c]) / run
            if drop > steepest:
                steepest = drop
                code = 1 << k
    direction[row, column] = code
    slope[row, column] = steepest


@kernel
def runoff_ensemble(
    rain: Array[f32],
    temperature: Array[f32],
    evaporation: Array[f32],
    observed: Array[f32],
    parameters: Array2D[f32],
    error: Array[f32],
    warm_up: int,
) -> None:
    """Run an HBV rainfall-runoff model for each member of an ensemble, and give its RMS error."""
    m = cuda.grid(1)
    if m >= error.size:
        return
    melt_rate = parameters[m, 0]
    capacity = parameters[m, 1]
    beta = parameters[m, 2]
    percolation = parameters[m, 3]
    k_fast = parameters[m, 4]
    k_slow = parameters[m, 5]
    snow = upper = lower = squares = f32(0)
    soil = 0.5 * capacity
    for day in range(rain.size):
        water = f32(0)
        if temperature[day] < 0.0:
            snow += rain[day]
        else:
            melt = min(snow, melt_rate * temperature[day])
            snow -= melt
            water = rain[day] + melt
        recharge = water * math.pow(min(soil / capacity, 1.0), beta)
        soil += water - recharge
        soil -= evaporation[day] * min(soil / (0.7 * capacity), 1.0)
        upper += recharge
        seepage = min(upper, percolation)
        upper -= seepage
        lower += seepage
        flow = k_fast * upper + k_slow * lower
        upper -= k_fast * upper
        lower -= k_slow * lower
        if day >= warm_up:
            squares += (flow - observed[day]) ** 2
    error[m] = math.sqrt(squares / f32(rain.size - warm_up))


def gather(field, j, i, fy, fx, axis):
    low = (1.0 - fx) * field[j, i, axis] + fx * field[j, i + 1, axis]
    high = (1.0 - fx) * field[j + 1, i, axis] + fx * field[j + 1, i + 1, axis]
    return (1.0 - fy) * low + fy * high


@kernel
def boris_push(
    position: Array2D[f32],
    momentum: Array2D[f32],
    electric: Array3D[f32],
    magnetic: Array3D[f32],
    new_position: Array2D[f32],
    new_momentum: Array2D[f32],
    charge_to_mass: f32,
    dt: f32,
) -> None:
    """Advance relativistic plasma particles by one Boris step through gridded fields."""
    h = 0.5 * charge_to_mass * dt
    for p in range(cuda.grid(1), position.shape[0], cuda.gridsize(1)):
        x = position[p, 0]
        y = position[p, 1]
        i = int(x)
        j = int(y)
        fx = x - f32(i)
        fy = y - f32(j)
        ex = h * gather(electric, j, i, fy, fx, 0)
        ey = h * gather(electric, j, i, fy, fx, 1)
        ez = h * gather(electric, j, i, fy, fx, 2)
        ux = momentum[p, 0] + ex
        uy = momentum[p, 1] + ey
        uz = momentum[p, 2] + ez
        turn = h / math.sqrt(1.0 + ux * ux + uy * uy + uz * uz)
        tx = turn * gather(magnetic, j, i, fy, fx, 0)
        ty = turn * gather(magnetic, j, i, fy, fx, 1)
        tz = turn * gather(magnetic, j, i, fy, fx, 2)
        s = 2.0 / (1.0 + tx * tx + ty * ty + tz * tz)
        wx = ux + uy * tz - uz * ty
        wy = uy + uz * tx - ux * tz
        wz = uz + ux * ty - uy * tx
        ux += s * (wy * tz - wz * ty) + ex
        uy += s * (wz * tx - wx * tz) + ey
        uz += s * (wx * ty - wy * tx) + ez
        step = dt / math.sqrt(1.0 + ux * ux + uy * uy + uz * uz)
        new_position[p, 0] = x + step * ux
        new_position[p, 1] = y + step * uy
        new_momentum[p, 0] = ux
        new_momentum[p, 1] = uy
        new_momentum[p, 2] = uz


@kernel(block=256, requires=["len(eta) == len(pt)", "len(phi) == len(pt)", "len(charge) == len(pt)"])
def dimuon_spectrum(
    offsets: Array[i32],
    pt: Array[f32],
    eta: Array[f32],
    phi: Array[f32],
    charge: Array[i8],
    histogram: Array[i32],
    min_pt: f32,
    bin_width: f32,
) -> None:
    """Histogram the invariant masses of each event's oppositely charged muon pairs."""
    counts = cuda.shared.array(MASS_BINS, i32)
    t = cuda.threadIdx.x
    if t < MASS_BINS:
        counts[t] = 0
    cuda.syncthreads()
    for event in range(cuda.grid(1), len(offsets) - 1, cuda.gridsize(1)):
        end = offsets[event + 1]
        for a in range(offsets[event], end):
            if pt[a] < min_pt:
                continue
            for b in range(a + 1, end):
                if pt[b] >= min_pt and charge[a] != charge[b]:
                    opening = math.cosh(eta[a] - eta[b]) - math.cos(phi[a] - phi[b])
                    mass = math.sqrt(max(2.0 * pt[a] * pt[b] * opening, 0.0))
                    slot = int(mass / bin_width)
                    if slot < MASS_BINS:
                        cuda.atomic.add(counts, slot, 1)
    cuda.syncthreads()
    if t < MASS_BINS:
        cuda.atomic.add(histogram, t, counts[t])


def periodic_laplacian(u, k, j, i):
    nz, ny, nx = u.shape
    along_x = u[k, j, (i + 1) % nx] + u[k, j, (i + nx - 1) % nx]
    along_y = u[k, (j + 1) % ny, i] + u[k, (j + ny - 1) % ny, i]
    along_z = u[(k + 1) % nz, j, i] + u[(k + nz - 1) % nz, j, i]
    return along_x + along_y + along_z - 6.0 * u[k, j, i]


@kernel
def solidify(
    phase: Array3D[f32],
    heat: Array3D[f32],
    new_phase: Array3D[f32],
    new_heat: Array3D[f32],
    dx: f32,
    dt: f32,
    width: f32,
    tau: f32,
    latent: f32,
) -> None:
    """Take one step of Kobayashi's phase-field model of a freezing melt."""
    i, j, k = cuda.grid(3)
    nz, ny, nx = phase.shape
    if i < nx and j < ny and k < nz:
        inverse_area = 1.0 / (dx * dx)
        p = phase[k, j, i]
        drive = 0.9 / math.pi * math.atan(10.0 * (1.0 - heat[k, j, i]))
        diffusion = width * width * periodic_laplacian(phase, k, j, i) * inverse_area
        change = dt / tau * (diffusion + p * (1.0 - p) * (p - 0.5 + drive))
        conduction = dt * periodic_laplacian(heat, k, j, i) * inverse_area
        new_phase[k, j, i] = p + change
        new_heat[k, j, i] = heat[k, j, i] + conduction + latent * change


def distance3(dx, dy, dz):
    return math.sqrt(dx * dx + dy * dy + dz * dz)


@kernel(
    block=ATOM_TILE,
    requires=["models.shape[1] == native.shape[0]", "models.shape[2] == 3", "native.shape[1] == 3"],
)
def lddt(native: Array2D[f32], models: Array3D[f32], score: Array2D[f32], cutoff: f32) -> None:
    """Score each atom of each protein model by the local distance difference test."""
    native_tile = cuda.shared.array((ATOM_TILE, 3), f32)
    model_tile = cuda.shared.array((ATOM_TILE, 3), f32)
    atoms = native.shape[0]
    t = cuda.threadIdx.x
    m = cuda.blockIdx.y
    i = cuda.blockIdx.x * ATOM_TILE + t
    own = min(i, atoms - 1)
    x, y, z = native[own, 0], native[own, 1], native[own, 2]
    u, v, w = models[m, own, 0], models[m, own, 1], models[m, own, 2]
    pairs = 0
    kept = 0
    for start in range(0, atoms, ATOM_TILE):
        if start + t < atoms:
            for axis in range(3):
                native_tile[t, axis] = native[start + t, axis]
                model_tile[t, axis] = models[m, start + t, axis]
        cuda.syncthreads()
        for j in range(min(ATOM_TILE, atoms - start)):
            expected = distance3(x - native_tile[j, 0], y - native_tile[j, 1], z - native_tile[j, 2])
            if expected < cutoff and start + j != i:
                found = distance3(u - model_tile[j, 0], v - model_tile[j, 1], w - model_tile[j, 2])
                gap = abs(found - expected)
                pairs += 1
                kept += int(gap < 0.5) + int(gap < 1.0) + int(gap < 2.0) + int(gap < 4.0)
        cuda.syncthreads()
    if i < atoms:
        score[m, i] = f32(kept) / f32(4 * max(pairs, 1))


def vtrap(x, y):
    if abs(x / y) < 1e-4:
        return y - 0.5 * x
    return x / math.expm1(x / y)


@kernel
def hodgkin_huxley(
    state: Array2D[f32], current: Array[f32], new_state: Array2D[f32], spikes: Array[i32], dt: f32, steps: i32
) -> None:
    """Integrate Hodgkin-Huxley neurons and count their spikes."""
    i = cuda.grid(1)
    if i >= current.size:
        return
    v, m, h, n = state[0, i], state[1, i], state[2, i], state[3, i]
    count = 0
    for _ in range(steps):
        m += dt * (0.1 * vtrap(-(v + 40.0), 10.0) * (1.0 - m) - 4.0 * math.exp(-(v + 65.0) / 18.0) * m)
        h += dt * (0.07 * math.exp(-(v + 65.0) / 20.0) * (1.0 - h) - h / (1.0 + math.exp(-(v + 35.0) / 10.0)))
        n += dt * (0.01 * vtrap(-(v + 55.0), 10.0) * (1.0 - n) - 0.125 * math.exp(-(v + 65.0) / 80.0) * n)
        sodium = 120.0 * m**3 * h * (v - 50.0)
        potassium = 36.0 * n**4 * (v + 77.0)
        leak = 0.3 * (v + 54.387)
        previous = v
        v += dt * (current[i] - sodium - potassium - leak)
        if previous < 0.0 <= v:
            count += 1
    new_state[0, i] = v
    new_state[1, i] = m
    new_state[2, i] = h
    new_state[3, i] = n
    spikes[i] = count


@kernel
def garch_likelihood(returns: Array2D[f64], candidates: Array2D[f64], likelihood: Array2D[f64]) -> None:
    """Give each asset's GJR-GARCH log-likelihood, with Student's t errors, under each candidate."""
    c, asset = cuda.grid(2)
    if c >= candidates.shape[0] or asset >= returns.shape[0]:
        return
    omega, alpha, gamma, beta, nu = candidates[c]
    constant = math.lgamma(0.5 * (nu + 1.0)) - math.lgamma(0.5 * nu) - 0.5 * math.log(math.pi * (nu - 2.0))
    variance = omega / (1.0 - alpha - 0.5 * gamma - beta)
    total = 0.0
    for r in returns[asset]:
        shock = r * r
        tail = math.log1p(shock / (variance * (nu - 2.0)))
        total += constant - 0.5 * math.log(variance) - 0.5 * (nu + 1.0) * tail
        response = alpha + gamma if r < 0.0 else alpha
        variance = omega + response * shock + beta * variance
    likelihood[asset, c] = total


def leg(cities, a, b):
    dx = cities[a, 0] - cities[b, 0]
    dy = cities[a, 1] - cities[b, 1]
    return math.sqrt(dx * dx + dy * dy)


@kernel(block=256, requires="cities.shape[1] == 2")
def two_opt(cities: Array2D[f32], tour: Array[i32], gain: Array[f32], partner: Array[i32], n: i32) -> None:
    """Find, for each edge of a tour, the later edge whose 2-opt exchange with it saves most."""
    i = cuda.blockIdx.x * 8 + cuda.threadIdx.x // 32
    lane = cuda.threadIdx.x % 32
    if i >= n - 1:
        return
    a = tour[i]
    b = tour[i + 1]
    removed = leg(cities, a, b)
    best = f32(0)
    best_j = i32(-1)
    for j in range(i + 2 + lane, n, 32):
        c = tour[j]
        d = tour[(j + 1) % n]
        saving = removed + leg(cities, c, d) - leg(cities, a, c) - leg(cities, b, d)
        if saving > best:
            best = saving
            best_j = i32(j)
    offset = 16
    while offset > 0:
        other = cuda.shfl_down_sync(FULL_MASK, best, offset)
        other_j = cuda.shfl_down_sync(FULL_MASK, best_j, offset)
        if other > best or (other == best and other_j < best_j):
            best = other
            best_j = other_j
        offset //= 2
    if lane == 0:
        gain[i] = best
        partner[i] = best_j


@kernel
def flow_shop(
    orders: Array2D[i16],
    duration: Array[i32],
    due: Array[i32],
    makespan: Array[i32],
    tardiness: Array[i32],
    jobs: int,
    machines: int,
) -> None:
    """Give the makespan and total tardiness of each job order in a permutation flow shop."""
    s = cuda.grid(1)
    if s >= orders.shape[0]:
        return
    free_at = cuda.local.array(MAX_MACHINES, i32)
    for m in range(machines):
        free_at[m] = 0
    late = 0
    for place in range(jobs):
        job = orders[s, place]
        finish = 0
        for m in range(machines):
            finish = max(finish, free_at[m]) + duration[job * machines + m]
            free_at[m] = finish
        late += max(finish - due[job], 0)
    makespan[s] = free_at[machines - 1]
    tardiness[s] = late


@kernel
def ldpc_check_update(
    row_start: Array[i32],
    variable: Array[i32],
    belief: Array2D[f32],
    message: Array2D[f32],
    new_message: Array2D[f32],
    damping: f32,
) -> None:
    """Update an LDPC decoder's check nodes by normalised min-sum, over a batch of frames."""
    frame, check = cuda.grid(2)
    if frame >= belief.shape[1] or check >= row_start.size - 1:
        return
    first = row_start[check]
    last = row_start[check + 1]
    smallest = second = f32(1e30)
    weakest = -1
    signs = 0
    parity = 0
    for e in range(first, last):
        incoming = belief[variable[e], frame] - message[e, frame]
        if incoming < 0.0:
            signs |= 1 << (e - first)
            parity ^= 1
        size = abs(incoming)
        if size < smallest:
            second = smallest
            smallest = size
            weakest = e
        elif size < second:
            second = size
    for e in range(first, last):
        size = damping * (second if e == weakest else smallest)
        negative = ((signs >> (e - first)) & 1) ^ parity
        new_message[e, frame] = -size if negative else size


@kernel(block=(32, 8), requires=["len(powers) == 512", "len(logs) == 256", "syndromes.shape[1] == 32"])
def reed_solomon_syndromes(
    words: Array2D[u8], powers: Array[u8], logs: Array[u8], syndromes: Array2D[u8], damaged: Array[u8]
) -> None:
    """Compute the 32 syndromes of each Reed-Solomon word over GF(256), and flag the damaged words."""
    power_of = cuda.shared.array(512, u8)
    log_of = cuda.shared.array(256, u8)
    root = cuda.threadIdx.x
    t = cuda.threadIdx.y * 32 + root
    power_of[t] = powers[t]
    power_of[t + 256] = powers[t + 256]
    log_of[t] = logs[t]
    cuda.syncthreads()
    w = cuda.blockIdx.x * 8 + cuda.threadIdx.y
    if w >= words.shape[0]:
        return
    value = 0
    for j in range(words.shape[1]):
        if value != 0:
            value = power_of[log_of[value] + root + 1]
        value ^= words[w, j]
    syndromes[w, root] = value
    nonzero = cuda.ballot_sync(FULL_MASK, value != 0)
    if root == 0:
        damaged[w] = 1 if nonzero != 0 else 0


def clamp(value, low, high):
    return max(low, min(value, high))


@kernel(block=(MACROBLOCK, MACROBLOCK))
def motion_search(frame: Array2D[u8], previous: Array2D[u8], vectors: Array3D[i32], penalty: i32) -> None:
    """Find each macroblock's motion vector by a full search on the sum of absolute differences."""
    patch = cuda.shared.array((MACROBLOCK, MACROBLOCK), u8)
    window = cuda.shared.array((2 * MACROBLOCK, 2 * MACROBLOCK), u8)
    best = cuda.shared.array(1, i32)
    height, width = previous.shape
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    bx, by = cuda.blockIdx.x, cuda.blockIdx.y
    patch[ty, tx] = frame[by * MACROBLOCK + ty, bx * MACROBLOCK + tx]
    for y in range(ty, 2 * MACROBLOCK, MACROBLOCK):
        for x in range(tx, 2 * MACROBLOCK, MACROBLOCK):
            row = clamp(by * MACROBLOCK + y - SEARCH, 0, height - 1)
            column = clamp(bx * MACROBLOCK + x - SEARCH, 0, width - 1)
            window[y, x] = previous[row, column]
    if tx == 0 and ty == 0:
        best[0] = 0x7FFFFFFF
    cuda.syncthreads()
    cost = penalty * (abs(tx - SEARCH) + abs(ty - SEARCH))
    for y in range(MACROBLOCK):
        for x in range(MACROBLOCK):
            cost += abs(i32(patch[y, x]) - i32(window[ty + y, tx + x]))
    cuda.atomic.min(best, 0, (cost << 8) | (ty << 4) | tx)
    cuda.syncthreads()
    if tx == 0 and ty == 0:
        vectors[by, bx, 0] = (best[0] & 15) - SEARCH
        vectors[by, bx, 1] = ((best[0] >> 4) & 15) - SEARCH
        vectors[by, bx, 2] = best[0] >> 8


@kernel
def nv12_to_rgb(video: Array[u8], rgb: Array[u8], width: int, height: int, frames: int) -> None:
    """Convert NV12 video to packed RGB, with BT.709's coefficients in fixed point."""
    x, y, f = cuda.grid(3)
    if x >= width or y >= height or f >= frames:
        return
    plane = width * height
    start = f * (plane * 3 // 2)
    chroma = start + plane + (y // 2) * width + (x // 2) * 2
    luma = 298 * (i32(video[start + y * width + x]) - 16)
    u = i32(video[chroma]) - 128
    v = i32(video[chroma + 1]) - 128
    out = 3 * (f * plane + y * width + x)
    rgb[out] = clamp((luma + 459 * v + 128) >> 8, 0, 255)
    rgb[out + 1] = clamp((luma - 55 * u - 136 * v + 128) >> 8, 0, 255)
    rgb[out + 2] = clamp((luma + 541 * u + 128) >> 8, 0, 255)


@kernel
def cloth_step(
    position: Array3D[f32],
    velocity: Array3D[f32],
    new_position: Array3D[f32],
    new_velocity: Array3D[f32],
    spacing: f32,
    stiffness: f32,
    drag: f32,
    dt: f32,
) -> None:
    """Advance a mass-spring cloth, which bounces on the floor, by one step."""
    j, i = cuda.grid(2)
    rows, columns, _ = position.shape
    if i >= rows or j >= columns:
        return
    x, y, z = position[i, j, 0], position[i, j, 1], position[i, j, 2]
    ax, ay, az = f32(0), f32(0), f32(-9.81)
    for di in range(-1, 2):
        for dj in range(-1, 2):
            if (di != 0 or dj != 0) and 0 <= i + di < rows and 0 <= j + dj < columns:
                other = position[i + di, j + dj]
                dx, dy, dz = other[0] - x, other[1] - y, other[2] - z
                rest = spacing * math.sqrt(f32(di * di + dj * dj))
                pull = stiffness * (1.0 - rest / distance3(dx, dy, dz))
                ax += pull * dx
                ay += pull * dy
                az += pull * dz
    decay = math.exp(-drag * dt)
    vx = (velocity[i, j, 0] + dt * ax) * decay
    vy = (velocity[i, j, 1] + dt * ay) * decay
    vz = (velocity[i, j, 2] + dt * az) * decay
    if z < 0.0 and vz < 0.0:
        vx *= 0.8
        vy *= 0.8
        vz *= -0.3
    new_velocity[i, j, 0] = vx
    new_velocity[i, j, 1] = vy
    new_velocity[i, j, 2] = vz
    new_position[i, j, 0] = x + dt * vx
    new_position[i, j, 1] = y + dt * vy
    new_position[i, j, 2] = z + dt * vz


@kernel(block=ORDER, requires=["matrices.shape[1] <= ORDER", "matrices.shape[2] == matrices.shape[1]"])
def batched_cholesky(matrices: Array3D[f64], factors: Array3D[f64]) -> None:
    """Factor small positive definite matrices, one in each block."""
    a = cuda.shared.array((ORDER, ORDER + 1), f64)
    b = cuda.blockIdx.x
    t = cuda.threadIdx.x
    n = matrices.shape[1]
    if t < n:
        for row in range(n):
            a[row, t] = matrices[b, row, t]
    cuda.syncthreads()
    for k in range(n):
        remainder = f64(0)
        if k <= t < n:
            remainder = a[t, k]
            for j in range(k):
                remainder -= a[t, j] * a[k, j]
        pivot = math.sqrt(cuda.shfl_sync(FULL_MASK, remainder, k))
        if t < n:
            a[t, k] = remainder / pivot
        cuda.syncthreads()
    if t < n:
        for row in range(n):
            factors[b, row, t] = a[row, t]


def block_sum(value, partial):
    for step in range(5):
        value += cuda.shfl_xor_sync(FULL_MASK, value, 16 >> step)
    if cuda.threadIdx.x % 32 == 0:
        partial[cuda.threadIdx.x // 32] = value
    cuda.syncthreads()
    total = f32(0)
    for warp in range(cuda.blockDim.x // 32):
        total += partial[warp]
    cuda.syncthreads()
    return total


@kernel(block=512, requires=["len(weight) == x.shape[1]", "len(bias) == x.shape[1]"])
def group_norm_silu(
    x: Array3D[f32], weight: Array[f32], bias: Array[f32], y: Array3D[f32], groups: i32, epsilon: f32
) -> None:
    """Normalise each group of channels, then apply a scale, a shift and SiLU."""
    partial = cuda.shared.array(16, f32)
    _, channels, pixels = x.shape
    n = cuda.blockIdx.y
    per_group = channels // groups
    first = cuda.blockIdx.x * per_group
    total = squares = f32(0)
    for c in range(first, first + per_group):
        for p in range(cuda.threadIdx.x, pixels, cuda.blockDim.x):
            value = x[n, c, p]
            total += value
            squares += value * value
    count = f32(per_group * pixels)
    mean = block_sum(total, partial) / count
    variance = block_sum(squares, partial) / count - mean * mean
    inverse = 1.0 / math.sqrt(variance + epsilon)
    for c in range(first, first + per_group):
        scale = weight[c] * inverse
        shift = bias[c] - mean * scale
        for p in range(cuda.threadIdx.x, pixels, cuda.blockDim.x):
            value = x[n, c, p] * scale + shift
            y[n, c, p] = value / (1.0 + math.exp(-value))
