// Kernels in the manner of the published benchmark suites.
#ifndef TILE
#define TILE 4
#endif
typedef float DATA_TYPE;

// As Aparapi writes it: the arguments go into a struct that every helper receives.
typedef struct This_s { __global int *val$pixels; __global int *val$edges; int width; int height; int passid; } This;
int get_pass_id(This *this) { return this->passid; }
int com_example_Edges__green(This *this, int x, int y) {
    return (this->val$pixels[((y * this->width) + x)] >> 8) & 255;
}
__kernel void aparapi(__global int *val$pixels, __global int *val$edges, int width, int height, int passid) {
    This thisStruct;
    This *this = &thisStruct;
    this->val$pixels = val$pixels; this->val$edges = val$edges;
    this->width = width; this->height = height; this->passid = passid;
    {
        int x = get_global_id(0) % this->width;
        int y = get_global_id(0) / this->width;
        if (x > 0 && x < (this->width - 1) && y > 0 && y < (this->height - 1)) {
            int sum = get_pass_id(this);
            for (int d = -1; d < 2; d++)
                sum = sum + com_example_Edges__green(this, x + d, y + 1) - com_example_Edges__green(this, x + d, y - 1);
            this->val$edges[get_global_id(0)] = abs(sum);
        }
        return;
    }
}

__kernel void gemm(__global DATA_TYPE *a, __global DATA_TYPE *b, __global DATA_TYPE *c, DATA_TYPE alpha, int ni, int nj, int nk) {
    int j = get_global_id(0), i = get_global_id(1), k;
    if ((i < ni) && (j < nj)) {
        c[i * nj + j] *= 0.5;
        for (k = 0; k < nk; k++) c[i * nj + j] += alpha * a[i * nk + k] * b[k * nj + j];
    }
}

__kernel void pixel_sobel(__global uchar4 *image, __global uchar4 *edges) {
    uint x = get_global_id(0), y = get_global_id(1), width = get_global_size(0), height = get_global_size(1);
    int c = x + y * width;
    if (x >= 1 && x < (width - 1) && y >= 1 && y < height - 1) {
        float4 across = convert_float4(image[c + 1]) - convert_float4(image[c - 1]);
        float4 down = convert_float4(image[c + width]) - (float4)(2) * convert_float4(image[c - width]);
        edges[c] = convert_uchar4_sat(sqrt(across * across + down * down) / (float4)(2));
    }
}

__kernel void clamped_blur(__global const float *src, __global float *dst, __constant float *weights, int w, int h) {
    const int x = mad24((int)get_group_id(0), (int)get_local_size(0), (int)get_local_id(0));
    int y = get_local_size(1) * get_group_id(1);
    y += get_local_id(1);
    float total = 0;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx)
            total += weights[mad24(dy + 1, 3, dx + 1)] * src[mad24(clamp(y + dy, 0, h - 1), w, x + dx < 0 ? 0 : min(x + dx, w - 1))];
    dst[y * w + x] = total;
}

__kernel void strided_saxpy(__global const float *x, __global float *y, float a, int n) {
    const int threads = get_num_groups(0) * get_local_size(0);
    for (int i = get_global_id(0); i < n; i += threads) y[i] += a * x[i];
}

__kernel void row_sums(__global const float *rows, __global float *sums, uint width) {
    size_t row = get_global_id(0);
    rows += row * width;
    float total = 0;
    for (uint k = 0; k < width; ++k) total += *rows++;
    sums[row] = total;
}

typedef struct { float lat, lng; int id; } Record;
typedef struct { float2 centre; char metric; double scale; } Query;
__kernel void nearest(__global Record *records, __global float *distances, const int n, int2 shift, Query query) {
    int id = get_global_size(0) * get_global_id(1) + get_global_id(0);
    if (id >= n) return;
    __global Record *record = records + id;
    float2 d = (float2)(record->lat, record->lng) - query.centre;
    distances[id] = (query.metric ? fabs(d.x) + fabs(d.y) : sqrt(d.x * d.x + d.y * d.y)) * query.scale;
    record->id += shift.x - shift.y;
}

__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void transpose(__global float *dst, __global const float *src, int w, int h) {
    __local float tile[TILE][TILE + 1];
    int tx = get_local_id(0), ty = get_local_id(1), bx = get_group_id(0), by = get_group_id(1);
    tile[ty][tx] = src[(by * TILE + ty) * w + bx * TILE + tx];
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[(bx * TILE + ty) * h + by * TILE + tx] = tile[tx][ty];
}

__kernel void reduce(__global const uint4 *input, __global uint4 *output, __local uint4 *partial) {
    unsigned int tid = get_local_id(0), stride = get_global_id(0) * 2;
    partial[tid] = input[stride] + input[stride + 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (unsigned int s = get_local_size(0) >> 1; s > 0; s >>= 1) {
        if (tid < s) partial[tid] += partial[tid + s];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (tid == 0) output[get_group_id(0)] = partial[0];
}

__kernel void scan(__global const int *input, __global int *output, __local int *from, __local int *to) {
    int lid = get_local_id(0), n = get_local_size(0);
    event_t copied = async_work_group_copy(from, input + get_group_id(0) * n, n, 0);
    wait_group_events(1, &copied);
    for (int offset = 1; offset < n; offset *= 2) {
        to[lid] = from[lid] + (lid >= offset ? from[lid - offset] : 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        __local int *swap = from; from = to; to = swap;
    }
    output[get_global_id(0)] = from[lid];
}

inline void add_float(volatile __global float *address, float value) {
    union { uint bits; float number; } before, after;
    do {
        before.number = *address;
        after.number = before.number + value;
    } while (atomic_cmpxchg((volatile __global uint *)address, before.bits, after.bits) != before.bits);
}
__kernel void histogram(__global const uchar *data, __global uint *counts, __global float *weights) {
    uchar value = data[get_global_id(0)];
    atomic_inc(&counts[value]);
    add_float(weights + value % 4, value);
}

typedef struct { int first; int edges; } Vertex;
__kernel void frontier(const __global Vertex *nodes, const __global int *edges, __global char *mask,
                       __global char *next, __global char *over, const int n) {
    int tid = get_global_id(0);
    if (tid < n && mask[tid]) {
        mask[tid] = false;
        for (int i = nodes[tid].first; i < nodes[tid].edges + nodes[tid].first; i++) next[edges[i]] = true;
        *over = true;
    }
}

// Rows a number of bytes apart, behind pointers to bytes.
__kernel void pitched(__global const uchar *src, int src_step, __global float *dst, int dst_step) {
    int x = get_global_id(0), y = get_global_id(1);
    float value = *(__global const float *)(src + mad24(y, src_step, x * (int)sizeof(float)));
    ((__global float *)((__global char *)dst + y * dst_step))[x] = 2 * value;
}

// Four items write the lanes of one vector.
__kernel void lanes(__global float4 *points, __global const float *values) {
    int i = get_global_id(0);
    switch (i & 3) {
        case 0: points[i / 4].x = values[i]; break;
        case 1: points[i / 4].y = -values[i]; break;
        case 2: points[i / 4].z = 1; break;
    }
}
