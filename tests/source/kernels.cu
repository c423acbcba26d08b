// Kernels for the source tests. A test finds a line by the @name in its comment.
#include <cuda_pipeline.h>

__device__ __forceinline__ float fetch(const float* from) {
    return *from;  // @fetch
}

__device__ __forceinline__ float column(const float* matrix, int row, int width) {
    return matrix[row * width + blockIdx.x];  // @column
}

__device__ __forceinline__ double widen(const unsigned char* bytes, int i) {
    return bytes[3 * i + 1];  // @widen
}

extern "C" __global__ void quad(const float4* in, float* out) {
    float4 v = in[threadIdx.x];  // @quad-load
    float first = v.w * 3.0f;  // @quad-use
    out[threadIdx.x] = first + v.x * v.y * v.z;  // @quad-store
}

extern "C" __global__ void pipelined(const float* in, float* out, int n) {
    float next = 0, sum = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += 32) {
        sum = sum * 0.5f + next;  // @carried-use
        next = in[i];  // @carried-load
    }
    out[threadIdx.x] = sum;
}

extern "C" __global__ void counts(int* first, int* second) {
    atomicAdd(first + threadIdx.x, 1);  // @first-atomic
    atomicAdd(second + threadIdx.x, 1);  // @second-atomic
}

extern "C" __global__ void helpers(const float* a, const float* b, float* out, int width) {
    float x = fetch(a + threadIdx.x);  // @dense-fetch
    float y = fetch(b + threadIdx.x * width);  // @strided-fetch
    float z = column(a, threadIdx.x, width);  // @first-column
    float w = column(b, threadIdx.y, width);  // @second-column
    out[threadIdx.x] = x * y + z * w;
}

extern "C" __global__ void doubles(const unsigned char* in, double* out, double scale) {
    double value = widen(in, threadIdx.x);  // @widen-call
    value = value / scale;  // @divide
    out[threadIdx.x] = value;
}  // @doubles-end

extern "C" __global__ void staged(const float4* in, float* out) {
    __shared__ float4 tile[256];
    __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 16);  // @copy
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();  // @barrier
    out[threadIdx.x] = tile[255 - threadIdx.x].x;  // @staged-read
}

extern "C" __global__ void mixed(const unsigned char* in, float* out, int n) {
    float table[256];
#pragma unroll 1
    for (int i = 0; i < n; ++i) table[i] = i * n;  // @spill
    int code = in[threadIdx.x];  // @narrow
    float wave = __sinf(table[code]);  // @sine
    out[threadIdx.x] = wave;
}
