// CUDA C++ twins of the Python kernels. Each takes its kernel's arguments, and then the arrays' sizes.

constexpr unsigned FULL_MASK = 0xFFFFFFFFu;
constexpr double PI = 3.141592653589793;
constexpr int MASS_BINS = 240;
constexpr int ATOM_TILE = 128;
constexpr int MAX_MACHINES = 32;
constexpr int MACROBLOCK = 16;
constexpr int SEARCH = 8;
constexpr int ORDER = 32;

extern "C" __global__ void delay_and_sum(
    const float* __restrict__ rf, const float* __restrict__ angles, const float* __restrict__ element_x,
    float* __restrict__ image, float pixel, float samples_per_metre, float f_number,
    int waves, int elements, int samples, int rows, int columns) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || column >= columns) return;
    float x = (float)(column - columns / 2) * pixel;
    float z = (float)(row + 1) * pixel;
    float half_aperture = z / (2.0f * f_number);
    float total = 0.0f;
    for (int a = 0; a < waves; a++) {
        float transmit = z * cosf(angles[a]) + x * sinf(angles[a]);
        for (int e = 0; e < elements; e++) {
            float dx = x - element_x[e];
            if (fabsf(dx) > half_aperture) continue;
            float delay = (transmit + sqrtf(dx * dx + z * z)) * samples_per_metre;
            int s = (int)delay;
            if (0 <= s && s < samples - 1) {
                float t = delay - (float)s;
                float weight = 0.5f + 0.5f * cosf((float)PI * dx / half_aperture);
                total += weight * ((1.0f - t) * rf[(a * elements + e) * samples + s] +
                                   t * rf[(a * elements + e) * samples + s + 1]);
            }
        }
    }
    image[row * columns + column] = total;
}

__device__ inline float2 operator-(float2 a, float2 b) { return make_float2(a.x - b.x, a.y - b.y); }
__device__ inline float2 operator*(float2 a, float s) { return make_float2(a.x * s, a.y * s); }
__device__ inline float2 operator*(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
__device__ inline void operator+=(float2& a, float2 b) { a = make_float2(a.x + b.x, a.y + b.y); }
__device__ inline float2 conjugate(float2 z) { return make_float2(z.x, -z.y); }
__device__ inline float norm2(float2 z) { return z.x * z.x + z.y * z.y; }

extern "C" __global__ void sense_unfold(
    const float2* __restrict__ folded, const float2* __restrict__ maps, float2* __restrict__ image,
    float ridge, int coils, int half, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y < half && x < width) {
        float a = ridge;
        float d = ridge;
        float2 b = make_float2(0.0f, 0.0f);
        float2 top = make_float2(0.0f, 0.0f);
        float2 bottom = make_float2(0.0f, 0.0f);
        for (int c = 0; c < coils; c++) {
            float2 s0 = maps[(c * 2 * half + y) * width + x];
            float2 s1 = maps[(c * 2 * half + y + half) * width + x];
            float2 signal = folded[(c * half + y) * width + x];
            a += norm2(s0);
            d += norm2(s1);
            b += conjugate(s0) * s1;
            top += conjugate(s0) * signal;
            bottom += conjugate(s1) * signal;
        }
        float scale = 1.0f / (a * d - norm2(b));
        image[y * width + x] = (top * d - b * bottom) * scale;
        image[(y + half) * width + x] = (bottom * a - conjugate(b) * top) * scale;
    }
}

extern "C" __global__ void spectral_angle(
    const unsigned short* __restrict__ cube, const float* __restrict__ library,
    unsigned char* __restrict__ label, float* __restrict__ angle,
    int bands, int height, int width, int classes) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float best = (float)PI;
    int best_class = 0;
    for (int k = 0; k < classes; k++) {
        float dot = 0.0f;
        float pixel_norm = 0.0f;
        float class_norm = 0.0f;
        for (int b = 0; b < bands; b++) {
            float reflectance = (float)cube[(b * height + y) * width + x] * 1e-4f;
            dot += reflectance * library[k * bands + b];
            pixel_norm += reflectance * reflectance;
            class_norm += library[k * bands + b] * library[k * bands + b];
        }
        float theta = acosf(fminf(dot / sqrtf(pixel_norm * class_norm), 1.0f));
        if (theta < best) {
            best = theta;
            best_class = k;
        }
    }
    label[y * width + x] = best_class;
    angle[y * width + x] = best;
}

extern "C" __global__ void flow_direction(
    const float* __restrict__ dem, unsigned char* __restrict__ direction, float* __restrict__ slope,
    float cell, float no_data, int rows, int columns) {
    const int D8_ROW[8] = {0, 1, 1, 1, 0, -1, -1, -1};
    const int D8_COLUMN[8] = {1, 1, 0, -1, -1, -1, 0, 1};
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || column >= columns) return;
    float centre = dem[row * columns + column];
    float steepest = 0.0f;
    int code = 0;
    if (centre != no_data) {
        for (int k = 0; k < 8; k++) {
            int r = row + D8_ROW[k];
            int c = column + D8_COLUMN[k];
            if (r < 0 || r >= rows || c < 0 || c >= columns || dem[r * columns + c] == no_data) continue;
            float run = k % 2 == 1 ? cell * 1.4142135f : cell;
            float drop = (centre - dem[r * columns + c]) / run;
            if (drop > steepest) {
                steepest = drop;
                code = 1 << k;
            }
        }
    }
    direction[row * columns + column] = code;
    slope[row * columns + column] = steepest;
}

extern "C" __global__ void runoff_ensemble(
    const float* __restrict__ rain, const float* __restrict__ temperature,
    const float* __restrict__ evaporation, const float* __restrict__ observed,
    const float* __restrict__ parameters, float* __restrict__ error, long long warm_up_wide,
    int days, int members, int stride) {
    int warm_up = warm_up_wide;
    int m = blockIdx.x * blockDim.x + threadIdx.x;
    if (m >= members) return;
    float melt_rate = parameters[m * stride + 0];
    float capacity = parameters[m * stride + 1];
    float beta = parameters[m * stride + 2];
    float percolation = parameters[m * stride + 3];
    float k_fast = parameters[m * stride + 4];
    float k_slow = parameters[m * stride + 5];
    float snow = 0.0f, upper = 0.0f, lower = 0.0f, squares = 0.0f;
    float soil = 0.5f * capacity;
    for (int day = 0; day < days; day++) {
        float water = 0.0f;
        if (temperature[day] < 0.0f) {
            snow += rain[day];
        } else {
            float melt = fminf(snow, melt_rate * temperature[day]);
            snow -= melt;
            water = rain[day] + melt;
        }
        float recharge = water * powf(fminf(soil / capacity, 1.0f), beta);
        soil += water - recharge;
        soil -= evaporation[day] * fminf(soil / (0.7f * capacity), 1.0f);
        upper += recharge;
        float seepage = fminf(upper, percolation);
        upper -= seepage;
        lower += seepage;
        float flow = k_fast * upper + k_slow * lower;
        upper -= k_fast * upper;
        lower -= k_slow * lower;
        if (day >= warm_up) squares += (flow - observed[day]) * (flow - observed[day]);
    }
    error[m] = sqrtf(squares / (float)(days - warm_up));
}

__device__ inline float gather(
    const float* __restrict__ field, int nx, int j, int i, float fy, float fx, int axis) {
    float low = (1.0f - fx) * field[(j * nx + i) * 3 + axis] + fx * field[(j * nx + i + 1) * 3 + axis];
    float high = (1.0f - fx) * field[((j + 1) * nx + i) * 3 + axis] +
                 fx * field[((j + 1) * nx + i + 1) * 3 + axis];
    return (1.0f - fy) * low + fy * high;
}

extern "C" __global__ void boris_push(
    const float* __restrict__ position, const float* __restrict__ momentum,
    const float* __restrict__ electric, const float* __restrict__ magnetic,
    float* __restrict__ new_position, float* __restrict__ new_momentum, float charge_to_mass, float dt,
    int particles, int nx) {
    float h = 0.5f * charge_to_mass * dt;
    for (int p = blockIdx.x * blockDim.x + threadIdx.x; p < particles; p += gridDim.x * blockDim.x) {
        float x = position[p * 2 + 0];
        float y = position[p * 2 + 1];
        int i = (int)x;
        int j = (int)y;
        float fx = x - (float)i;
        float fy = y - (float)j;
        float ex = h * gather(electric, nx, j, i, fy, fx, 0);
        float ey = h * gather(electric, nx, j, i, fy, fx, 1);
        float ez = h * gather(electric, nx, j, i, fy, fx, 2);
        float ux = momentum[p * 3 + 0] + ex;
        float uy = momentum[p * 3 + 1] + ey;
        float uz = momentum[p * 3 + 2] + ez;
        float turn = h / sqrtf(1.0f + ux * ux + uy * uy + uz * uz);
        float tx = turn * gather(magnetic, nx, j, i, fy, fx, 0);
        float ty = turn * gather(magnetic, nx, j, i, fy, fx, 1);
        float tz = turn * gather(magnetic, nx, j, i, fy, fx, 2);
        float s = 2.0f / (1.0f + tx * tx + ty * ty + tz * tz);
        float wx = ux + uy * tz - uz * ty;
        float wy = uy + uz * tx - ux * tz;
        float wz = uz + ux * ty - uy * tx;
        ux += s * (wy * tz - wz * ty) + ex;
        uy += s * (wz * tx - wx * tz) + ey;
        uz += s * (wx * ty - wy * tx) + ez;
        float step = dt / sqrtf(1.0f + ux * ux + uy * uy + uz * uz);
        new_position[p * 2 + 0] = x + step * ux;
        new_position[p * 2 + 1] = y + step * uy;
        new_momentum[p * 3 + 0] = ux;
        new_momentum[p * 3 + 1] = uy;
        new_momentum[p * 3 + 2] = uz;
    }
}

extern "C" __global__ void dimuon_spectrum(
    const int* __restrict__ offsets, const float* __restrict__ pt, const float* __restrict__ eta,
    const float* __restrict__ phi, const signed char* __restrict__ charge, int* __restrict__ histogram,
    float min_pt, float bin_width, int events) {
    __shared__ int counts[MASS_BINS];
    int t = threadIdx.x;
    if (t < MASS_BINS) counts[t] = 0;
    __syncthreads();
    for (int event = blockIdx.x * blockDim.x + threadIdx.x; event < events; event += gridDim.x * blockDim.x) {
        int end = offsets[event + 1];
        for (int a = offsets[event]; a < end; a++) {
            if (pt[a] < min_pt) continue;
            for (int b = a + 1; b < end; b++) {
                if (pt[b] >= min_pt && charge[a] != charge[b]) {
                    float opening = coshf(eta[a] - eta[b]) - cosf(phi[a] - phi[b]);
                    float mass = sqrtf(fmaxf(2.0f * pt[a] * pt[b] * opening, 0.0f));
                    int slot = (int)(mass / bin_width);
                    if (slot < MASS_BINS) atomicAdd(&counts[slot], 1);
                }
            }
        }
    }
    __syncthreads();
    if (t < MASS_BINS) atomicAdd(&histogram[t], counts[t]);
}

__device__ inline float periodic_laplacian(
    const float* __restrict__ u, int nz, int ny, int nx, int k, int j, int i) {
    float along_x = u[(k * ny + j) * nx + (i + 1) % nx] + u[(k * ny + j) * nx + (i + nx - 1) % nx];
    float along_y = u[(k * ny + (j + 1) % ny) * nx + i] + u[(k * ny + (j + ny - 1) % ny) * nx + i];
    float along_z = u[((k + 1) % nz * ny + j) * nx + i] + u[((k + nz - 1) % nz * ny + j) * nx + i];
    return along_x + along_y + along_z - 6.0f * u[(k * ny + j) * nx + i];
}

extern "C" __global__ void solidify(
    const float* __restrict__ phase, const float* __restrict__ heat, float* __restrict__ new_phase,
    float* __restrict__ new_heat, float dx, float dt, float width, float tau, float latent,
    int nz, int ny, int nx) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    int k = blockIdx.z * blockDim.z + threadIdx.z;
    if (i < nx && j < ny && k < nz) {
        float inverse_area = 1.0f / (dx * dx);
        float p = phase[(k * ny + j) * nx + i];
        float drive = (float)(0.9 / PI) * atanf(10.0f * (1.0f - heat[(k * ny + j) * nx + i]));
        float diffusion = width * width * periodic_laplacian(phase, nz, ny, nx, k, j, i) * inverse_area;
        float change = dt / tau * (diffusion + p * (1.0f - p) * (p - 0.5f + drive));
        float conduction = dt * periodic_laplacian(heat, nz, ny, nx, k, j, i) * inverse_area;
        new_phase[(k * ny + j) * nx + i] = p + change;
        new_heat[(k * ny + j) * nx + i] = heat[(k * ny + j) * nx + i] + conduction + latent * change;
    }
}

__device__ inline float distance3(float dx, float dy, float dz) { return sqrtf(dx * dx + dy * dy + dz * dz); }

extern "C" __global__ void lddt(
    const float* __restrict__ native, const float* __restrict__ models, float* __restrict__ score,
    float cutoff, int atoms) {
    __shared__ float native_tile[ATOM_TILE][3];
    __shared__ float model_tile[ATOM_TILE][3];
    int t = threadIdx.x;
    int m = blockIdx.y;
    int i = blockIdx.x * ATOM_TILE + t;
    int own = min(i, atoms - 1);
    float x = native[own * 3 + 0], y = native[own * 3 + 1], z = native[own * 3 + 2];
    float u = models[(m * atoms + own) * 3 + 0];
    float v = models[(m * atoms + own) * 3 + 1];
    float w = models[(m * atoms + own) * 3 + 2];
    int pairs = 0;
    int kept = 0;
    for (int start = 0; start < atoms; start += ATOM_TILE) {
        if (start + t < atoms) {
            for (int axis = 0; axis < 3; axis++) {
                native_tile[t][axis] = native[(start + t) * 3 + axis];
                model_tile[t][axis] = models[(m * atoms + start + t) * 3 + axis];
            }
        }
        __syncthreads();
        for (int j = 0; j < min(ATOM_TILE, atoms - start); j++) {
            float expected = distance3(x - native_tile[j][0], y - native_tile[j][1], z - native_tile[j][2]);
            if (expected < cutoff && start + j != i) {
                float found = distance3(u - model_tile[j][0], v - model_tile[j][1], w - model_tile[j][2]);
                float gap = fabsf(found - expected);
                pairs += 1;
                kept += (int)(gap < 0.5f) + (int)(gap < 1.0f) + (int)(gap < 2.0f) + (int)(gap < 4.0f);
            }
        }
        __syncthreads();
    }
    if (i < atoms) score[m * atoms + i] = (float)kept / (float)(4 * max(pairs, 1));
}

__device__ inline float vtrap(float x, float y) {
    if (fabsf(x / y) < 1e-4f) return y - 0.5f * x;
    return x / expm1f(x / y);
}

extern "C" __global__ void hodgkin_huxley(
    const float* __restrict__ state, const float* __restrict__ current, float* __restrict__ new_state,
    int* __restrict__ spikes, float dt, int steps, int neurons) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= neurons) return;
    float v = state[i], m = state[neurons + i], h = state[2 * neurons + i], n = state[3 * neurons + i];
    int count = 0;
    for (int step = 0; step < steps; step++) {
        m += dt * (0.1f * vtrap(-(v + 40.0f), 10.0f) * (1.0f - m) - 4.0f * expf(-(v + 65.0f) / 18.0f) * m);
        h += dt * (0.07f * expf(-(v + 65.0f) / 20.0f) * (1.0f - h) - h / (1.0f + expf(-(v + 35.0f) / 10.0f)));
        n += dt * (0.01f * vtrap(-(v + 55.0f), 10.0f) * (1.0f - n) - 0.125f * expf(-(v + 65.0f) / 80.0f) * n);
        float sodium = 120.0f * (m * m * m) * h * (v - 50.0f);
        float potassium = 36.0f * ((n * n) * (n * n)) * (v + 77.0f);
        float leak = 0.3f * (v + 54.387f);
        float previous = v;
        v += dt * (current[i] - sodium - potassium - leak);
        if (previous < 0.0f && 0.0f <= v) count += 1;
    }
    new_state[i] = v;
    new_state[neurons + i] = m;
    new_state[2 * neurons + i] = h;
    new_state[3 * neurons + i] = n;
    spikes[i] = count;
}

extern "C" __global__ void garch_likelihood(
    const double* __restrict__ returns, const double* __restrict__ candidates,
    double* __restrict__ likelihood, int assets, int days, int count) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    int asset = blockIdx.y * blockDim.y + threadIdx.y;
    if (c >= count || asset >= assets) return;
    const double* row = candidates + c * 5;
    double omega = row[0], alpha = row[1], gamma = row[2], beta = row[3], nu = row[4];
    double constant = lgamma(0.5 * (nu + 1.0)) - lgamma(0.5 * nu) - 0.5 * log(PI * (nu - 2.0));
    double variance = omega / (1.0 - alpha - 0.5 * gamma - beta);
    double total = 0.0;
    for (int day = 0; day < days; day++) {
        double r = returns[asset * days + day];
        double shock = r * r;
        double tail = log1p(shock / (variance * (nu - 2.0)));
        total += constant - 0.5 * log(variance) - 0.5 * (nu + 1.0) * tail;
        double response = r < 0.0 ? alpha + gamma : alpha;
        variance = omega + response * shock + beta * variance;
    }
    likelihood[asset * count + c] = total;
}

__device__ inline float leg(const float* __restrict__ cities, int a, int b) {
    float dx = cities[a * 2 + 0] - cities[b * 2 + 0];
    float dy = cities[a * 2 + 1] - cities[b * 2 + 1];
    return sqrtf(dx * dx + dy * dy);
}

extern "C" __global__ void two_opt(
    const float* __restrict__ cities, const int* __restrict__ tour, float* __restrict__ gain,
    int* __restrict__ partner, int n) {
    int i = blockIdx.x * 8 + threadIdx.x / 32;
    int lane = threadIdx.x % 32;
    if (i >= n - 1) return;
    int a = tour[i];
    int b = tour[i + 1];
    float removed = leg(cities, a, b);
    float best = 0.0f;
    int best_j = -1;
    for (int j = i + 2 + lane; j < n; j += 32) {
        int c = tour[j];
        int d = tour[(j + 1) % n];
        float saving = removed + leg(cities, c, d) - leg(cities, a, c) - leg(cities, b, d);
        if (saving > best) {
            best = saving;
            best_j = j;
        }
    }
    int offset = 16;
    while (offset > 0) {
        float other = __shfl_down_sync(FULL_MASK, best, offset);
        int other_j = __shfl_down_sync(FULL_MASK, best_j, offset);
        if (other > best || (other == best && other_j < best_j)) {
            best = other;
            best_j = other_j;
        }
        offset /= 2;
    }
    if (lane == 0) {
        gain[i] = best;
        partner[i] = best_j;
    }
}

extern "C" __global__ void flow_shop(
    const short* __restrict__ orders, const int* __restrict__ duration, const int* __restrict__ due,
    int* __restrict__ makespan, int* __restrict__ tardiness, long long jobs_wide, long long machines_wide,
    int schedules) {
    int jobs = jobs_wide, machines = machines_wide;
    int s = blockIdx.x * blockDim.x + threadIdx.x;
    if (s >= schedules) return;
    int free_at[MAX_MACHINES];
    for (int m = 0; m < machines; m++) free_at[m] = 0;
    int late = 0;
    for (int place = 0; place < jobs; place++) {
        int job = orders[s * jobs + place];
        int finish = 0;
        for (int m = 0; m < machines; m++) {
            finish = max(finish, free_at[m]) + duration[job * machines + m];
            free_at[m] = finish;
        }
        late += max(finish - due[job], 0);
    }
    makespan[s] = free_at[machines - 1];
    tardiness[s] = late;
}

extern "C" __global__ void ldpc_check_update(
    const int* __restrict__ row_start, const int* __restrict__ variable, const float* __restrict__ belief,
    const float* __restrict__ message, float* __restrict__ new_message, float damping,
    int checks, int frames) {
    int frame = blockIdx.x * blockDim.x + threadIdx.x;
    int check = blockIdx.y * blockDim.y + threadIdx.y;
    if (frame >= frames || check >= checks) return;
    int first = row_start[check];
    int last = row_start[check + 1];
    float smallest = 1e30f, second = 1e30f;
    int weakest = -1;
    int signs = 0;
    int parity = 0;
    for (int e = first; e < last; e++) {
        float incoming = belief[variable[e] * frames + frame] - message[e * frames + frame];
        if (incoming < 0.0f) {
            signs |= 1 << (e - first);
            parity ^= 1;
        }
        float size = fabsf(incoming);
        if (size < smallest) {
            second = smallest;
            smallest = size;
            weakest = e;
        } else if (size < second) {
            second = size;
        }
    }
    for (int e = first; e < last; e++) {
        float size = damping * (e == weakest ? second : smallest);
        int negative = ((signs >> (e - first)) & 1) ^ parity;
        new_message[e * frames + frame] = negative ? -size : size;
    }
}

extern "C" __global__ void reed_solomon_syndromes(
    const unsigned char* __restrict__ words, const unsigned char* __restrict__ powers,
    const unsigned char* __restrict__ logs, unsigned char* __restrict__ syndromes,
    unsigned char* __restrict__ damaged, int count, int length) {
    __shared__ unsigned char power_of[512];
    __shared__ unsigned char log_of[256];
    int root = threadIdx.x;
    int t = threadIdx.y * 32 + root;
    power_of[t] = powers[t];
    power_of[t + 256] = powers[t + 256];
    log_of[t] = logs[t];
    __syncthreads();
    int w = blockIdx.x * 8 + threadIdx.y;
    if (w >= count) return;
    int value = 0;
    for (int j = 0; j < length; j++) {
        if (value != 0) value = power_of[log_of[value] + root + 1];
        value ^= words[w * length + j];
    }
    syndromes[w * 32 + root] = value;
    unsigned nonzero = __ballot_sync(FULL_MASK, value != 0);
    if (root == 0) damaged[w] = nonzero != 0 ? 1 : 0;
}

__device__ inline int clamp(int value, int low, int high) { return max(low, min(value, high)); }

extern "C" __global__ void motion_search(
    const unsigned char* __restrict__ frame, const unsigned char* __restrict__ previous,
    int* __restrict__ vectors, int penalty, int height, int width, int across) {
    __shared__ unsigned char patch[MACROBLOCK][MACROBLOCK];
    __shared__ unsigned char window[2 * MACROBLOCK][2 * MACROBLOCK];
    __shared__ int best[1];
    int tx = threadIdx.x, ty = threadIdx.y;
    int bx = blockIdx.x, by = blockIdx.y;
    patch[ty][tx] = frame[(by * MACROBLOCK + ty) * width + bx * MACROBLOCK + tx];
    for (int y = ty; y < 2 * MACROBLOCK; y += MACROBLOCK) {
        for (int x = tx; x < 2 * MACROBLOCK; x += MACROBLOCK) {
            int row = clamp(by * MACROBLOCK + y - SEARCH, 0, height - 1);
            int column = clamp(bx * MACROBLOCK + x - SEARCH, 0, width - 1);
            window[y][x] = previous[row * width + column];
        }
    }
    if (tx == 0 && ty == 0) best[0] = 0x7FFFFFFF;
    __syncthreads();
    int cost = penalty * (abs(tx - SEARCH) + abs(ty - SEARCH));
    for (int y = 0; y < MACROBLOCK; y++) {
        for (int x = 0; x < MACROBLOCK; x++) cost += abs((int)patch[y][x] - (int)window[ty + y][tx + x]);
    }
    atomicMin(&best[0], (cost << 8) | (ty << 4) | tx);
    __syncthreads();
    if (tx == 0 && ty == 0) {
        vectors[(by * across + bx) * 3 + 0] = (best[0] & 15) - SEARCH;
        vectors[(by * across + bx) * 3 + 1] = ((best[0] >> 4) & 15) - SEARCH;
        vectors[(by * across + bx) * 3 + 2] = best[0] >> 8;
    }
}

extern "C" __global__ void nv12_to_rgb(
    const unsigned char* __restrict__ video, unsigned char* __restrict__ rgb,
    long long width_wide, long long height_wide, long long frames_wide) {
    int width = width_wide, height = height_wide, frames = frames_wide;
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int f = blockIdx.z * blockDim.z + threadIdx.z;
    if (x >= width || y >= height || f >= frames) return;
    int plane = width * height;
    int start = f * (plane * 3 / 2);
    int chroma = start + plane + (y / 2) * width + (x / 2) * 2;
    int luma = 298 * ((int)video[start + y * width + x] - 16);
    int u = (int)video[chroma] - 128;
    int v = (int)video[chroma + 1] - 128;
    int out = 3 * (f * plane + y * width + x);
    rgb[out] = clamp((luma + 459 * v + 128) >> 8, 0, 255);
    rgb[out + 1] = clamp((luma - 55 * u - 136 * v + 128) >> 8, 0, 255);
    rgb[out + 2] = clamp((luma + 541 * u + 128) >> 8, 0, 255);
}

extern "C" __global__ void cloth_step(
    const float* __restrict__ position, const float* __restrict__ velocity,
    float* __restrict__ new_position, float* __restrict__ new_velocity,
    float spacing, float stiffness, float drag, float dt, int rows, int columns) {
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= rows || j >= columns) return;
    int node = (i * columns + j) * 3;
    float x = position[node + 0], y = position[node + 1], z = position[node + 2];
    float ax = 0.0f, ay = 0.0f, az = -9.81f;
    for (int di = -1; di < 2; di++) {
        for (int dj = -1; dj < 2; dj++) {
            if ((di != 0 || dj != 0) && 0 <= i + di && i + di < rows && 0 <= j + dj && j + dj < columns) {
                const float* other = position + ((i + di) * columns + j + dj) * 3;
                float dx = other[0] - x, dy = other[1] - y, dz = other[2] - z;
                float rest = spacing * sqrtf((float)(di * di + dj * dj));
                float pull = stiffness * (1.0f - rest / distance3(dx, dy, dz));
                ax += pull * dx;
                ay += pull * dy;
                az += pull * dz;
            }
        }
    }
    float decay = expf(-drag * dt);
    float vx = (velocity[node + 0] + dt * ax) * decay;
    float vy = (velocity[node + 1] + dt * ay) * decay;
    float vz = (velocity[node + 2] + dt * az) * decay;
    if (z < 0.0f && vz < 0.0f) {
        vx *= 0.8f;
        vy *= 0.8f;
        vz *= -0.3f;
    }
    new_velocity[node + 0] = vx;
    new_velocity[node + 1] = vy;
    new_velocity[node + 2] = vz;
    new_position[node + 0] = x + dt * vx;
    new_position[node + 1] = y + dt * vy;
    new_position[node + 2] = z + dt * vz;
}

extern "C" __global__ void batched_cholesky(
    const double* __restrict__ matrices, double* __restrict__ factors, int n) {
    __shared__ double a[ORDER][ORDER + 1];
    int b = blockIdx.x;
    int t = threadIdx.x;
    if (t < n) {
        for (int row = 0; row < n; row++) a[row][t] = matrices[(b * n + row) * n + t];
    }
    __syncthreads();
    for (int k = 0; k < n; k++) {
        double remainder = 0.0;
        if (k <= t && t < n) {
            remainder = a[t][k];
            for (int j = 0; j < k; j++) remainder -= a[t][j] * a[k][j];
        }
        double pivot = sqrt(__shfl_sync(FULL_MASK, remainder, k));
        if (t < n) a[t][k] = remainder / pivot;
        __syncthreads();
    }
    if (t < n) {
        for (int row = 0; row < n; row++) factors[(b * n + row) * n + t] = a[row][t];
    }
}

__device__ inline float block_sum(float value, float* partial) {
    for (int step = 0; step < 5; step++) value += __shfl_xor_sync(FULL_MASK, value, 16 >> step);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    float total = 0.0f;
    for (int warp = 0; warp < (int)blockDim.x / 32; warp++) total += partial[warp];
    __syncthreads();
    return total;
}

extern "C" __global__ void group_norm_silu(
    const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
    float* __restrict__ y, int groups, float epsilon, int channels, int pixels) {
    __shared__ float partial[16];
    int n = blockIdx.y;
    int per_group = channels / groups;
    int first = blockIdx.x * per_group;
    float total = 0.0f, squares = 0.0f;
    for (int c = first; c < first + per_group; c++) {
        for (int p = threadIdx.x; p < pixels; p += blockDim.x) {
            float value = x[(n * channels + c) * pixels + p];
            total += value;
            squares += value * value;
        }
    }
    float count = (float)(per_group * pixels);
    float mean = block_sum(total, partial) / count;
    float variance = block_sum(squares, partial) / count - mean * mean;
    float inverse = 1.0f / sqrtf(variance + epsilon);
    for (int c = first; c < first + per_group; c++) {
        float scale = weight[c] * inverse;
        float shift = bias[c] - mean * scale;
        for (int p = threadIdx.x; p < pixels; p += blockDim.x) {
            float value = x[(n * channels + c) * pixels + p] * scale + shift;
            y[(n * channels + c) * pixels + p] = value / (1.0f + expf(-value));
        }
    }
}
