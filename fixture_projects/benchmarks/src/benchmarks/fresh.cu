// CUDA C++ twins of the Python kernels: the same statements and launch shapes, with array sizes passed last.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned long long u64;

constexpr unsigned FULL_MASK = 0xFFFFFFFFu;
constexpr int BINS = 32;
constexpr int MAX_LEVELS = 64;
constexpr double LATENT_HEAT = 2.501e6;
constexpr double HEAT_CAPACITY = 1004.6;
constexpr int MAX_QUERY = 64;
constexpr int SUSCEPTIBLE = 0, EXPOSED = 1, INFECTIOUS = 2, RECOVERED = 3;
constexpr int MAX_STEPS = 511;
constexpr int SYMBOL_BITS = 6;

__device__ inline int reflect(int i, int n) {
    if (i < 0) return -i;
    if (i >= n) return 2 * n - 2 - i;
    return i;
}

extern "C" __global__ void deconvolution_ratio(
    const float* __restrict__ estimate, const float* __restrict__ psf, const u16* __restrict__ observed,
    float* __restrict__ ratio, float background, int nz, int ny, int nx, int pz, int py, int px) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x >= nx || y >= ny || z >= nz) return;
    float blurred = background;
    for (int c = 0; c < pz; c++) {
        int zz = reflect(z + c - pz / 2, nz);
        for (int b = 0; b < py; b++) {
            int yy = reflect(y + b - py / 2, ny);
            for (int a = 0; a < px; a++) {
                int xx = reflect(x + a - px / 2, nx);
                blurred += psf[(c * py + b) * px + a] * estimate[(zz * ny + yy) * nx + xx];
            }
        }
    }
    ratio[(z * ny + y) * nx + x] = (float)observed[(z * ny + y) * nx + x] / fmaxf(blurred, 1e-6f);
}

extern "C" __global__ void __launch_bounds__(256) joint_histogram(
    const u8* __restrict__ fixed, const u8* __restrict__ moving, const float* __restrict__ affine,
    int* __restrict__ counts, int height, int width, int moving_height, int moving_width) {
    __shared__ int local[BINS][BINS];
    int tx = threadIdx.x, ty = threadIdx.y;
    for (int a = ty; a < BINS; a += 16)
        for (int b = tx; b < BINS; b += 16) local[a][b] = 0;
    __syncthreads();
    int x0 = blockIdx.x * blockDim.x + threadIdx.x, y0 = blockIdx.y * blockDim.y + threadIdx.y;
    int step_x = gridDim.x * blockDim.x, step_y = gridDim.y * blockDim.y;
    for (int y = y0; y < height; y += step_y) {
        for (int x = x0; x < width; x += step_x) {
            float u = affine[0] * (float)x + affine[1] * (float)y + affine[2];
            float v = affine[3] * (float)x + affine[4] * (float)y + affine[5];
            int iu = (int)floorf(u), iv = (int)floorf(v);
            if (0 <= iu && iu < moving_width - 1 && 0 <= iv && iv < moving_height - 1) {
                float fu = u - (float)iu, fv = v - (float)iv;
                float top = (1.0f - fu) * (float)moving[iv * moving_width + iu] +
                            fu * (float)moving[iv * moving_width + iu + 1];
                float bottom = (1.0f - fu) * (float)moving[(iv + 1) * moving_width + iu] +
                               fu * (float)moving[(iv + 1) * moving_width + iu + 1];
                int level = (int)((1.0f - fv) * top + fv * bottom + 0.5f);
                atomicAdd(&local[fixed[y * width + x] / 8][level / 8], 1);
            }
        }
    }
    __syncthreads();
    for (int a = ty; a < BINS; a += 16)
        for (int b = tx; b < BINS; b += 16)
            if (local[a][b] > 0) atomicAdd(&counts[a * BINS + b], local[a][b]);
}

extern "C" __global__ void __launch_bounds__(128) vertical_mixing(
    const float* __restrict__ tracer, const float* __restrict__ kappa, const float* __restrict__ dz,
    const int* __restrict__ wet_levels, float* __restrict__ mixed, float dt, int ny, int nx) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (j >= ny || i >= nx) return;
    int n = wet_levels[j * nx + i];
    float upper[MAX_LEVELS];
    float rhs[MAX_LEVELS];
    for (int k = 0; k < n; k++) {
        float above = 0.0f, below = 0.0f;
        if (k > 0) above = 2.0f * dt * kappa[(k * ny + j) * nx + i] / (dz[k] * (dz[k] + dz[k - 1]));
        if (k < n - 1) below = 2.0f * dt * kappa[((k + 1) * ny + j) * nx + i] / (dz[k] * (dz[k] + dz[k + 1]));
        float pivot = 1.0f + above + below;
        float value = tracer[(k * ny + j) * nx + i];
        if (k > 0) {
            pivot -= above * upper[k - 1];
            value += above * rhs[k - 1];
        }
        upper[k] = below / pivot;
        rhs[k] = value / pivot;
    }
    float value = 0.0f;
    for (int k = n - 1; k >= 0; k--) {
        value = rhs[k] + upper[k] * value;
        mixed[(k * ny + j) * nx + i] = value;
    }
}

__device__ inline double saturation_ratio(double t, double p) {
    double e = 611.2 * exp(17.67 * (t - 273.15) / (t - 29.65));
    return 0.622 * e / (p - e);
}

extern "C" __global__ void saturation_adjustment(
    const double* __restrict__ temperature, const double* __restrict__ water,
    const double* __restrict__ pressure, double* __restrict__ adjusted, double* __restrict__ cloud,
    long long wide_max_iterations, int n) {
    int max_iterations = wide_max_iterations;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double t = temperature[i];
    double qs = saturation_ratio(t, pressure[i]);
    if (water[i] > qs) {
        for (int iteration = 0; iteration < max_iterations; iteration++) {
            double residual = t - temperature[i] - LATENT_HEAT / HEAT_CAPACITY * (water[i] - qs);
            double slope =
                1.0 + LATENT_HEAT / HEAT_CAPACITY * qs * 17.67 * 243.5 / ((t - 29.65) * (t - 29.65));
            double change = residual / slope;
            t -= change;
            qs = saturation_ratio(t, pressure[i]);
            if (fabs(change) < 1e-8) break;
        }
    }
    adjusted[i] = t;
    cloud[i] = fmax(water[i] - qs, 0.0);
}

extern "C" __global__ void cloud_in_cell(
    const float* __restrict__ position, const float* __restrict__ mass, float* __restrict__ density,
    float box, int particles, int n) {
    float scale = (float)n / box;
    for (int p = blockIdx.x * blockDim.x + threadIdx.x; p < particles; p += gridDim.x * blockDim.x) {
        float x = position[p * 3] * scale, y = position[p * 3 + 1] * scale, z = position[p * 3 + 2] * scale;
        int i = (int)x, j = (int)y, k = (int)z;
        float fx = x - (float)i, fy = y - (float)j, fz = z - (float)k;
        float m = mass[p];
        for (int a = 0; a < 2; a++) {
            float wx = a ? fx : 1.0f - fx;
            for (int b = 0; b < 2; b++) {
                float wy = b ? fy : 1.0f - fy;
                for (int c = 0; c < 2; c++) {
                    float wz = c ? fz : 1.0f - fz;
                    atomicAdd(&density[((i + a) % n * n + (j + b) % n) * n + (k + c) % n], m * wx * wy * wz);
                }
            }
        }
    }
}

__device__ inline float minimum_image(float d, float box) { return d - box * rintf(d / box); }

extern "C" __global__ void ewald_forces(
    const float* __restrict__ position, const float* __restrict__ charge, const int* __restrict__ neighbours,
    const int* __restrict__ neighbour_count, float* __restrict__ force, float box, float alpha, float cutoff,
    int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float fx = 0.0f, fy = 0.0f, fz = 0.0f;
    for (int slot = 0, end = neighbour_count[i]; slot < end; slot++) {
        int j = neighbours[slot * n + i];
        float dx = minimum_image(position[i * 3] - position[j * 3], box);
        float dy = minimum_image(position[i * 3 + 1] - position[j * 3 + 1], box);
        float dz = minimum_image(position[i * 3 + 2] - position[j * 3 + 2], box);
        float r2 = dx * dx + dy * dy + dz * dz;
        if (r2 > cutoff * cutoff) continue;
        float ar = alpha * sqrtf(r2);
        float screening = erfcf(ar) + 1.1283792f * ar * expf(-ar * ar);
        float strength = 332.06f * charge[i] * charge[j] * screening / (r2 * sqrtf(r2));
        fx += strength * dx;
        fy += strength * dy;
        fz += strength * dz;
    }
    force[i * 3] = fx;
    force[i * 3 + 1] = fy;
    force[i * 3 + 2] = fz;
}

__device__ inline u64 mix64(u64 h) {
    h = (h ^ (h >> 33)) * 0xFF51AFD7ED558CCDull;
    h = (h ^ (h >> 33)) * 0xC4CEB9FE1A85EC53ull;
    return h ^ (h >> 33);
}

extern "C" __global__ void read_minimizer(
    const u8* __restrict__ reads, u64* __restrict__ minimizer, int* __restrict__ offset, int k, int n,
    int length) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= n) return;
    u64 mask = (1ull << (2 * k)) - 1ull;
    u64 forward = 0, reverse = 0;
    u64 best = 0xFFFFFFFFFFFFFFFFull;
    int best_at = -1, run = 0;
    for (int p = 0; p < length; p++) {
        u8 base = reads[r * length + p];
        if (base > 3) {
            run = 0;
            continue;
        }
        forward = ((forward << 2) | (u64)base) & mask;
        reverse = (reverse >> 2) | ((u64)(3 - base) << (2 * k - 2));
        run += 1;
        if (run >= k) {
            u64 h = mix64(min(forward, reverse));
            if (h < best) {
                best = h;
                best_at = p - k + 1;
            }
        }
    }
    minimizer[r] = best;
    offset[r] = best_at;
}

extern "C" __global__ void __launch_bounds__(128) local_alignment(
    const u8* __restrict__ queries, const u8* __restrict__ targets, const int* __restrict__ substitution,
    int* __restrict__ scores, int gap_open, int gap_extend, int pairs, int m, int length, int letters) {
    int pair = blockIdx.x * blockDim.x + threadIdx.x;
    if (pair >= pairs) return;
    int row[MAX_QUERY];
    int vertical[MAX_QUERY];
    for (int j = 0; j < m; j++) {
        row[j] = 0;
        vertical[j] = 0;
    }
    int best = 0;
    for (int i = 0; i < length; i++) {
        int residue = targets[pair * length + i];
        int diagonal = 0, left = 0, horizontal = 0;
        for (int j = 0; j < m; j++) {
            vertical[j] = max(vertical[j] - gap_extend, row[j] - gap_open);
            horizontal = max(horizontal - gap_extend, left - gap_open);
            left = max(max(max(0, diagonal + substitution[residue * letters + queries[pair * m + j]]),
                           vertical[j]), horizontal);
            diagonal = row[j];
            row[j] = left;
            best = max(best, left);
        }
    }
    scores[pair] = best;
}

__device__ inline float hashed_uniform(unsigned index, unsigned seed) {
    unsigned h = index * 0x9E3779B1u + seed;
    h = (h ^ (h >> 16)) * 0x7FEB352Du;
    h = (h ^ (h >> 15)) * 0x846CA68Bu;
    return (float)((h ^ (h >> 16)) >> 8) / 16777216.0f;
}

extern "C" __global__ void seir_step(
    const u8* __restrict__ state, const int* __restrict__ first_contact, const int* __restrict__ contacts,
    const float* __restrict__ hours, u8* __restrict__ next_state, float beta, float onset, float recovery,
    long long wide_seed, int n) {
    int seed = wide_seed;
    int agent = blockIdx.x * blockDim.x + threadIdx.x;
    if (agent >= n) return;
    int current = state[agent];
    float draw = hashed_uniform(agent, seed);
    if (current == SUSCEPTIBLE) {
        float exposure = 0.0f;
        for (int e = first_contact[agent], end = first_contact[agent + 1]; e < end; e++)
            if (state[contacts[e]] == INFECTIOUS) exposure += hours[e];
        if (draw < 1.0f - expf(-beta * exposure)) current = EXPOSED;
    } else if (current == EXPOSED && draw < onset) {
        current = INFECTIOUS;
    } else if (current == INFECTIOUS && draw < recovery) {
        current = RECOVERED;
    }
    next_state[agent] = current;
}

extern "C" __global__ void __launch_bounds__(128) american_put(
    const float* __restrict__ spot, const float* __restrict__ strike, const float* __restrict__ expiry,
    const float* __restrict__ volatility, float* __restrict__ price, float rate, int steps) {
    __shared__ float values[2][MAX_STEPS + 1];
    int option = blockIdx.x, t = threadIdx.x;
    float s = spot[option], k = strike[option];
    float dt = expiry[option] / (float)steps;
    float move = volatility[option] * sqrtf(dt);
    float growth = expf(rate * dt);
    float p = (growth - expf(-move)) / (expf(move) - expf(-move));
    float up = p / growth, down = (1.0f - p) / growth;
    for (int node = t; node < steps + 1; node += blockDim.x)
        values[0][node] = fmaxf(k - s * expf(move * (float)(2 * node - steps)), 0.0f);
    __syncthreads();
    int side = 0;
    for (int level = steps - 1; level >= 0; level--) {
        for (int node = t; node < level + 1; node += blockDim.x) {
            float hold = up * values[side][node + 1] + down * values[side][node];
            values[1 - side][node] = fmaxf(hold, k - s * expf(move * (float)(2 * node - level)));
        }
        side = 1 - side;
        __syncthreads();
    }
    if (t == 0) price[option] = values[side][0];
}

extern "C" __global__ void credit_loss(
    const float* __restrict__ factors, const int* __restrict__ sector, const float* __restrict__ threshold,
    const float* __restrict__ correlation, const float* __restrict__ exposure, double* __restrict__ loss,
    int scenarios, int loans) {
    int scenario = blockIdx.x * blockDim.x + threadIdx.x;
    if (scenario < scenarios) {
        double total = 0.0;
        for (int loan = 0; loan < loans; loan++) {
            float rho = correlation[loan];
            float z = (threshold[loan] - sqrtf(rho) * factors[sector[loan] * scenarios + scenario]) /
                      sqrtf(1.0f - rho);
            float default_probability = 0.5f * erfcf(-z * 0.70710678f);
            total += exposure[loan] * default_probability;
        }
        loss[scenario] = total;
    }
}

extern "C" __global__ void edge_jaccard(
    const int* __restrict__ row_start, const int* __restrict__ source, const int* __restrict__ target,
    float* __restrict__ similarity, int edges) {
    int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= edges) return;
    int u = source[e], v = target[e];
    int a = row_start[u], a_end = row_start[u + 1];
    int b = row_start[v], b_end = row_start[v + 1];
    int degrees = (a_end - a) + (b_end - b);
    int common = 0;
    while (a < a_end && b < b_end) {
        int x = target[a], y = target[b];
        if (x == y) common += 1;
        if (x <= y) a += 1;
        if (y <= x) b += 1;
    }
    similarity[e] = (float)common / (float)(degrees - common);
}

__device__ inline unsigned rotate_left(unsigned x, int n) { return (x << n) | (x >> (32 - n)); }

__device__ inline void quarter_round(unsigned* x, int a, int b, int c, int d) {
    x[a] += x[b];
    x[d] = rotate_left(x[d] ^ x[a], 16);
    x[c] += x[d];
    x[b] = rotate_left(x[b] ^ x[c], 12);
    x[a] += x[b];
    x[d] = rotate_left(x[d] ^ x[a], 8);
    x[c] += x[d];
    x[b] = rotate_left(x[b] ^ x[c], 7);
}

extern "C" __global__ void chacha20(
    const unsigned* __restrict__ initial, const unsigned* __restrict__ plain, unsigned* __restrict__ cipher,
    long long wide_blocks) {
    int blocks = wide_blocks;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= blocks) return;
    unsigned start[16];
    unsigned x[16];
    for (int w = 0; w < 16; w++) start[w] = initial[w];
    start[12] += i;
    for (int w = 0; w < 16; w++) x[w] = start[w];
    for (int pass = 0; pass < 10; pass++) {
        quarter_round(x, 0, 4, 8, 12);
        quarter_round(x, 1, 5, 9, 13);
        quarter_round(x, 2, 6, 10, 14);
        quarter_round(x, 3, 7, 11, 15);
        quarter_round(x, 0, 5, 10, 15);
        quarter_round(x, 1, 6, 11, 12);
        quarter_round(x, 2, 7, 8, 13);
        quarter_round(x, 3, 4, 9, 14);
    }
    for (int w = 0; w < 16; w++) cipher[16 * i + w] = plain[16 * i + w] ^ (x[w] + start[w]);
}

extern "C" __global__ void __launch_bounds__(256) packet_crc32(
    const u8* __restrict__ payload, const int* __restrict__ start, unsigned* __restrict__ checksum,
    int packets) {
    __shared__ unsigned table[256];
    unsigned entry = threadIdx.x;
    for (int bit = 0; bit < 8; bit++) entry = entry & 1 ? (entry >> 1) ^ 0xEDB88320u : entry >> 1;
    table[threadIdx.x] = entry;
    __syncthreads();
    int packet = blockIdx.x * blockDim.x + threadIdx.x;
    if (packet < packets) {
        unsigned crc = 0xFFFFFFFFu;
        for (int p = start[packet], end = start[packet + 1]; p < end; p++)
            crc = table[(crc ^ payload[p]) & 0xFF] ^ (crc >> 8);
        checksum[packet] = crc ^ 0xFFFFFFFFu;
    }
}

__device__ inline float2 operator+(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }
__device__ inline float2 operator-(float2 a, float2 b) { return make_float2(a.x - b.x, a.y - b.y); }
__device__ inline float2 operator*(float2 a, float b) { return make_float2(a.x * b, a.y * b); }
__device__ inline float2 operator*(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

extern "C" __global__ void sar_backprojection(
    const float2* __restrict__ echoes, const double* __restrict__ antenna, float2* __restrict__ image,
    double spacing, double near_range, double bins_per_metre, double cycles_per_metre, int pulses, int bins,
    int height, int width) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= height || column >= width) return;
    double x = (column - 0.5 * width) * spacing;
    double y = (row - 0.5 * height) * spacing;
    float2 total = make_float2(0.0f, 0.0f);
    for (int pulse = 0; pulse < pulses; pulse++) {
        double dx = antenna[pulse * 3] - x, dy = antenna[pulse * 3 + 1] - y, dz = antenna[pulse * 3 + 2];
        double distance = sqrt(dx * dx + dy * dy + dz * dz);
        double place = (distance - near_range) * bins_per_metre;
        if (0 <= place && place < bins - 1) {
            int cell = (int)place;
            float weight = (float)(place - cell);
            float2 sample =
                echoes[pulse * bins + cell] * (1.0f - weight) + echoes[pulse * bins + cell + 1] * weight;
            double cycles = distance * cycles_per_metre;
            float phase = (float)(cycles - floor(cycles)) * 6.2831853f;
            total = total + sample * make_float2(cosf(phase), sinf(phase));
        }
    }
    image[row * width + column] = total;
}

extern "C" __global__ void soft_demap(
    const float2* __restrict__ received, const float2* __restrict__ channel,
    const float2* __restrict__ constellation, float* __restrict__ llr, float noise, int n, int points) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float nearest[2][SYMBOL_BITS];
    for (int bit = 0; bit < SYMBOL_BITS; bit++) {
        nearest[0][bit] = 1e30f;
        nearest[1][bit] = 1e30f;
    }
    float2 y = received[i], h = channel[i];
    for (int label = 0; label < points; label++) {
        float2 error = y - h * constellation[label];
        float distance = error.x * error.x + error.y * error.y;
        for (int bit = 0; bit < SYMBOL_BITS; bit++) {
            if ((label >> bit) & 1)
                nearest[1][bit] = fminf(nearest[1][bit], distance);
            else
                nearest[0][bit] = fminf(nearest[0][bit], distance);
        }
    }
    for (int bit = 0; bit < SYMBOL_BITS; bit++)
        llr[i * SYMBOL_BITS + bit] = (nearest[1][bit] - nearest[0][bit]) / noise;
}

__device__ inline float3 transform(const float* __restrict__ bones, int bone, float x, float y, float z) {
    const float* m = bones + bone * 12;
    return make_float3(m[0] * x + m[1] * y + m[2] * z + m[3],
                       m[4] * x + m[5] * y + m[6] * z + m[7],
                       m[8] * x + m[9] * y + m[10] * z + m[11]);
}

extern "C" __global__ void skin_vertices(
    const float* __restrict__ rest, const u8* __restrict__ joints, const float* __restrict__ weights,
    const float* __restrict__ bones, float* __restrict__ posed, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v < n) {
        float x = rest[v * 3], y = rest[v * 3 + 1], z = rest[v * 3 + 2];
        float px = 0.0f, py = 0.0f, pz = 0.0f;
        for (int k = 0; k < 4; k++) {
            float w = weights[v * 4 + k];
            if (w > 0) {
                float3 b = transform(bones, joints[v * 4 + k], x, y, z);
                px += w * b.x;
                py += w * b.y;
                pz += w * b.z;
            }
        }
        posed[v * 3] = px;
        posed[v * 3 + 1] = py;
        posed[v * 3 + 2] = pz;
    }
}

extern "C" __global__ void column_moments(
    const float* __restrict__ data, float* __restrict__ moments, int min_count, int rows, int columns) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns) return;
    int count = 0;
    float mean = 0.0f, m2 = 0.0f, m3 = 0.0f;
    for (int row = 0; row < rows; row++) {
        float x = data[row * columns + column];
        if (isnan(x)) continue;
        count += 1;
        float delta = x - mean;
        float share = delta / (float)count;
        float term = delta * share * (float)(count - 1);
        mean += share;
        m3 += term * share * (float)(count - 2) - 3.0f * share * m2;
        m2 += term;
    }
    if (count >= min_count) {
        moments[column] = mean;
        moments[columns + column] = m2 / (float)(count - 1);
        moments[2 * columns + column] = sqrtf((float)count) * m3 / powf(m2, 1.5f);
    }
}

__device__ inline float warp_sum(float value) {
    int offset = 16;
    while (offset > 0) {
        value += __shfl_xor_sync(FULL_MASK, value, offset);
        offset /= 2;
    }
    return value;
}

extern "C" __global__ void __launch_bounds__(256) group_norm_silu(
    const float* __restrict__ x, const float* __restrict__ gamma, const float* __restrict__ beta,
    float* __restrict__ y, long long wide_group_size, float eps, int channels, int pixels) {
    int group_size = wide_group_size;
    __shared__ float partial[2][8];
    int t = threadIdx.x, sample = blockIdx.y;
    int first = blockIdx.x * group_size;
    float total = 0.0f, squares = 0.0f;
    for (int c = first; c < first + group_size; c++) {
        for (int p = t; p < pixels; p += 256) {
            float value = x[(sample * channels + c) * pixels + p];
            total += value;
            squares += value * value;
        }
    }
    total = warp_sum(total);
    squares = warp_sum(squares);
    if (t % 32 == 0) {
        partial[0][t / 32] = total;
        partial[1][t / 32] = squares;
    }
    __syncthreads();
    total = squares = 0.0f;
    for (int warp = 0; warp < 8; warp++) {
        total += partial[0][warp];
        squares += partial[1][warp];
    }
    float count = (float)(group_size * pixels);
    float mean = total / count;
    float scale = 1.0f / sqrtf(squares / count - mean * mean + eps);
    for (int c = first; c < first + group_size; c++) {
        for (int p = t; p < pixels; p += 256) {
            float value = (x[(sample * channels + c) * pixels + p] - mean) * scale * gamma[c] + beta[c];
            y[(sample * channels + c) * pixels + p] = value / (1.0f + expf(-value));
        }
    }
}

__device__ inline int leg(const float* __restrict__ cities, int a, int b) {
    float dx = cities[a * 2] - cities[b * 2], dy = cities[a * 2 + 1] - cities[b * 2 + 1];
    return (int)(sqrtf(dx * dx + dy * dy) + 0.5f);
}

extern "C" __global__ void __launch_bounds__(128) two_opt_moves(
    const float* __restrict__ cities, const int* __restrict__ tour, int* __restrict__ gain,
    int* __restrict__ partner, int n) {
    int i = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (i >= n - 2) return;
    int a = tour[i], b = tour[i + 1];
    int removed = leg(cities, a, b);
    int best = 0, best_j = -1;
    for (int j = i + 2 + lane; j < n; j += 32) {
        int c = tour[j], d = tour[(j + 1) % n];
        int saving = removed + leg(cities, c, d) - leg(cities, a, c) - leg(cities, b, d);
        if (saving > best) {
            best = saving;
            best_j = j;
        }
    }
    int offset = 16;
    while (offset > 0) {
        int other = __shfl_down_sync(FULL_MASK, best, offset);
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
