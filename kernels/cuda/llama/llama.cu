// Llama in bf16, with sums and the residual in f32. src/llama/mod.rs says what each kernel computes.
#include "product.cuh"

struct alignas(16) Place {
    unsigned slot, position;
    unsigned long long seed;
};

struct alignas(8) Rotation {
    float cos, sin;
};

struct Attention {
    unsigned head_size, heads, kv_heads, context, slots;

    __device__ unsigned queries() const { return heads * head_size; }
    __device__ unsigned keys() const { return kv_heads * head_size; }
    __device__ unsigned outputs() const { return queries() + 2 * keys(); }

    // Where a position's keys start in the cache. Places are data on the device, so they are clamped.
    __device__ size_t entry(unsigned slot, unsigned position) const {
        return (size_t(min(slot, slots - 1)) * context + min(position, context - 1)) * 2 * keys();
    }
};

__global__ void embed(
    const unsigned* tokens, Place first, const bf16* words, const double* frequencies, float* x,
    Place* places, Rotation* rotations, unsigned vocabulary, unsigned width, unsigned pairs) {
    size_t row = blockIdx.x;
    unsigned column = blockIdx.y * blockDim.x + threadIdx.x, position = first.position + row;
    size_t token = min(tokens[row], vocabulary - 1);
    if (column < width) x[row * width + column] = words[token * width + column];
    if (column == 0) places[row] = {first.slot, position, first.seed};
    if (column < pairs) {
        double turns = position * frequencies[column];
        Rotation rotation;
        sincospif(2 * float(turns - floor(turns)), &rotation.sin, &rotation.cos);
        rotations[row * pairs + column] = rotation;
    }
}

// Turns one number of a query or a key, and stores it. Values pass through unturned.
struct StoreRotated {
    bf16* to;
    Rotation rotation;
    bool is_second;

    __device__ StoreRotated(
        unsigned output, Attention shape, Place place, const Rotation* rotations, bf16* queries,
        bf16* cache) {
        bf16* entry = cache + shape.entry(place.slot, place.position);
        to = output < shape.queries() ? queries + output : entry + (output - shape.queries());
        bool is_value = output >= shape.queries() + shape.keys();
        rotation = is_value ? Rotation{1, 0} : rotations[(output & (shape.head_size - 1)) / 2];
        is_second = output % 2;
    }

    __device__ void operator()(float own, float partner) const {
        *to = own * rotation.cos + (is_second ? partner : -partner) * rotation.sin;
    }
};

__device__ inline float gated(float gate, float up) {
    return __fdividef(gate, 1 + __expf(-gate)) * up;
}

// One row: each product with the work around it.

__global__ void __launch_bounds__(512, 1) project_qkv(
    const float* x, const bf16* gain, float epsilon, const bf16* weights, Attention shape,
    const Place* place, const Rotation* rotations, bf16* queries, bf16* cache, unsigned width) {
    auto output = [&](unsigned row) {
        return StoreRotated(row, shape, *place, rotations, queries, cache);
    };
    product<16, Trigger::AtStart, true>(weights, x, {gain, epsilon}, width, shape.outputs(), output);
}

__global__ void __launch_bounds__(512, 1) project_gated(
    const float* x, const bf16* gain, float epsilon, const bf16* weights, bf16* y, unsigned width,
    unsigned pairs) {
    struct Store {
        bf16* y;
        unsigned row;
        __device__ void operator()(float gate, float up) const {
            if (row % 2 == 0) y[row / 2] = gated(gate, up);
        }
    };
    auto output = [&](unsigned row) { return Store{y, row}; };
    product<16, Trigger::AfterWait, true>(weights, x, {gain, epsilon}, width, 2 * pairs, output);
}

__global__ void __launch_bounds__(512, 1) project_logits(
    const float* x, const bf16* gain, float epsilon, const bf16* weights, float* y, unsigned width,
    unsigned rows) {
    struct Store {
        float* to;
        __device__ void operator()(float sum, float) const { *to = sum; }
    };
    auto output = [&](unsigned row) { return Store{y + row}; };
    product<16, Trigger::AtStart, true>(weights, x, {gain, epsilon}, width, rows, output);
}

__global__ void __launch_bounds__(1024, 1) project_residual(
    const bf16* x, const bf16* weights, float* y, unsigned width, unsigned rows) {
    struct Store {
        float* to;
        // Each number has one writer. Unlike `+=`, this does not wait for the old value.
        __device__ void operator()(float sum, float) const { atomicAdd(to, sum); }
    };
    auto output = [&](unsigned row) { return Store{y + row}; };
    product<8, Trigger::AtStart, false>(weights, x, {}, width, rows, output);
}

// Many rows: the work around cuBLAS's products.

__global__ void normalize(const float* x, const bf16* gain, float epsilon, bf16* y, unsigned width) {
    __shared__ float squares[32];
    x += size_t(blockIdx.x) * width;
    y += size_t(blockIdx.x) * width;
    float square = 0;
    for (size_t i = threadIdx.x; i < width; i += 1024) square += x[i] * x[i];
    square = warp_sum(square);
    if (threadIdx.x % 32 == 0) squares[threadIdx.x / 32] = square;
    __syncthreads();
    float scale = rsqrtf(warp_sum(squares[threadIdx.x % 32]) / width + epsilon);
    for (size_t i = threadIdx.x; i < width; i += 1024) y[i] = x[i] * scale * float(gain[i]);
}

__global__ void rotate(
    const float* sums, Attention shape, const Place* places, const Rotation* rotations,
    bf16* queries, bf16* cache) {
    size_t row = blockIdx.x;
    unsigned output = blockIdx.y * blockDim.x + threadIdx.x;
    if (output >= shape.outputs()) return;
    sums += row * shape.outputs();
    rotations += row * shape.head_size / 2;
    queries += row * shape.queries();
    StoreRotated store(output, shape, places[row], rotations, queries, cache);
    store(sums[output], sums[output ^ 1]);
}

__global__ void gate(const float* sums, bf16* y, size_t len) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < len) y[i] = gated(sums[2 * i], sums[2 * i + 1]);
}

// Attention: a block for each head of each row, in which SIZE / 8 lanes share a position.

constexpr int ATTENTION_WARPS = 16;
// Below any score, but finite, so that a warp with no position has weights of zero and not NaN.
constexpr float LOWEST_PEAK = -1e30f;

// One warp's part of a softmax, with its weights relative to its own greatest score.
struct Partial {
    float peak, total, sums[128];
};

template <int SIZE>
__device__ inline void attend_head(
    const bf16* queries, const bf16* cache, Attention shape, Place place, bf16* y, Partial* partials) {
    constexpr int LANES = SIZE / 8, GROUPS = 32 * ATTENTION_WARPS / LANES, AT_ONCE = 2;
    unsigned chunk = threadIdx.x % LANES, last = min(place.position, shape.context - 1);
    size_t head = size_t(blockIdx.x) * shape.heads + blockIdx.y;
    unsigned kv_head = blockIdx.y / (shape.heads / shape.kv_heads), key_chunks = shape.kv_heads * LANES;
    cache += shape.entry(place.slot, 0) + kv_head * SIZE;

    Eight query = load(queries, head * LANES + chunk), sums = {};
    float peak = LOWEST_PEAK, total = 0;
    for (size_t start = 0; start <= last; start += AT_ONCE * GROUPS) {
        Eight values[AT_ONCE];
        float scores[AT_ONCE], earlier_peak = peak;
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            size_t position = start + k * GROUPS + threadIdx.x / LANES;
            size_t at = (position <= last ? position : last) * 2 * key_chunks + chunk;
            scores[k] = dot(query, load(cache, at));
            values[k] = load(cache, at + key_chunks);
        }
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            float score = warp_sum(scores[k], 1, LANES) * rsqrtf(SIZE);
            scores[k] = start + k * GROUPS + threadIdx.x / LANES <= last ? score : 2 * LOWEST_PEAK;
            peak = max(peak, scores[k]);
        }
        peak = warp_max(peak, LANES);
        float fade = __expf(earlier_peak - peak);
        total *= fade;
        for (float& sum : sums.at) sum *= fade;
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            float weight = __expf(scores[k] - peak);
            total += weight;
            for (int i = 0; i < 8; i++) sums.at[i] += weight * values[k].at[i];
        }
    }

    Partial& own = partials[threadIdx.x / 32];
    total = warp_sum(total, LANES);
    for (float& sum : sums.at) sum = warp_sum(sum, LANES);
    if (threadIdx.x % 32 == 0) own.peak = peak, own.total = total;
    if (threadIdx.x % 32 < LANES) {
        for (int i = 0; i < 8; i++) own.sums[8 * chunk + i] = sums.at[i];
    }
    __syncthreads();
    if (threadIdx.x >= SIZE) return;
    for (int warp = 0; warp < ATTENTION_WARPS; warp++) peak = max(peak, partials[warp].peak);
    float weighted = 0, weights = 0;
    for (int warp = 0; warp < ATTENTION_WARPS; warp++) {
        float scale = __expf(partials[warp].peak - peak);
        weights += scale * partials[warp].total;
        weighted += scale * partials[warp].sums[threadIdx.x];
    }
    y[head * SIZE + threadIdx.x] = weighted / weights;
}

// With three blocks to a multiprocessor it has few enough registers to leave room for a product.
__global__ void __launch_bounds__(32 * ATTENTION_WARPS, 3) attend(
    const bf16* queries, const bf16* cache, Attention shape, const Place* places, bf16* y) {
    __shared__ Partial partials[ATTENTION_WARPS];
    Place place = places[blockIdx.x];
    switch (shape.head_size) {
        case 32: return attend_head<32>(queries, cache, shape, place, y, partials);
        case 64: return attend_head<64>(queries, cache, shape, place, y, partials);
        case 128: return attend_head<128>(queries, cache, shape, place, y, partials);
    }
}

// Sampling: the greatest of the logits, each with Gumbel noise, is a draw from their softmax.

// A score above a token's complement, so that the greatest is the first token with the best score.
using Candidate = unsigned long long;
constexpr int NOMINEES = 128;

__device__ inline unsigned long long splitmix(unsigned long long x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

__device__ inline float noise(Place place, unsigned token) {
    unsigned long long bits = splitmix(splitmix(place.seed) ^ (size_t(place.position) << 32 | token));
    return -logf(-logf((unsigned(bits >> 41) + 0.5f) / (1 << 23)));
}

__global__ void nominate(
    const float* logits, const Place* places, float temperature, Candidate* candidates,
    unsigned vocabulary) {
    __shared__ Candidate of_warps[8];
    size_t row = blockIdx.x;
    Candidate best = 0;
#pragma unroll 4
    for (size_t token = blockIdx.y * 256 + threadIdx.x; token < vocabulary; token += NOMINEES * 256) {
        float score = logits[row * vocabulary + token];
        if (temperature > 0) score += temperature * noise(places[row], token);
        unsigned bits = __float_as_uint(score), rank = bits >> 31 ? ~bits : bits | 1u << 31;
        if (!isnan(score)) best = max(best, Candidate(rank) << 32 | ~unsigned(token));
    }
    best = warp_max(best);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = best;
    __syncthreads();
    best = warp_max(of_warps[threadIdx.x % 8]);
    if (threadIdx.x == 0) candidates[row * NOMINEES + blockIdx.y] = best;
}

__global__ void elect(const Candidate* candidates, const Place* places, unsigned* tokens, unsigned slots) {
    unsigned slot = places[blockIdx.x].slot;
    candidates += size_t(blockIdx.x) * NOMINEES + threadIdx.x;
    Candidate best = 0;
    for (int i = 0; i < NOMINEES; i += 32) best = max(best, candidates[i]);
    best = warp_max(best);
    if (threadIdx.x == 0 && slot < slots) tokens[slot] = ~unsigned(best);
}
