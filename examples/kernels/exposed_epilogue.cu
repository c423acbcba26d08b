// exposed-epilogue: with one block on each SM, the tensor cores idle while a tile is added to C.
// The slow epilogue loads and stores one value at a time, and the fixed one four.
#include <cuda_fp16.h>
#include <mma.h>

#include "harness.cuh"

constexpr int N = 4096, K = 128, TILE = 64, BLOCK = 128;

template <typename Values>
__global__ void product(const half* a, const half* b, const float* old, float* c) {
  using namespace nvcuda::wmma;
  extern __shared__ __align__(32) float tile[];
  const int top = blockIdx.y * TILE, left = blockIdx.x * TILE, row = threadIdx.x / 32 * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> from_a;
  fragment<matrix_b, 16, 16, 16, half, row_major> from_b;
  fragment<accumulator, 16, 16, 16, float> sums[TILE / 16];
  for (auto& sum : sums) fill_fragment(sum, 0.0f);
#pragma unroll 2
  for (int k = 0; k < K; k += 16) {
    load_matrix_sync(from_a, a + (top + row) * K + k, K);
    for (int j = 0; j < TILE / 16; ++j) {
      load_matrix_sync(from_b, b + k * N + left + 16 * j, N);
      mma_sync(sums[j], from_a, from_b, sums[j]);
    }
  }
  for (int j = 0; j < TILE / 16; ++j) {
    store_matrix_sync(tile + row * TILE + 16 * j, sums[j], TILE, mem_row_major);
  }
  __syncthreads();
  constexpr int WIDTH = sizeof(Values) / sizeof(float);
#pragma unroll 1
  for (int i = threadIdx.x * WIDTH; i < TILE * TILE; i += BLOCK * WIDTH) {
    const int place = (top + i / TILE) * N + left + i % TILE;
    Values values = *reinterpret_cast<const Values*>(old + place);
    for (int j = 0; j < WIDTH; ++j) reinterpret_cast<float*>(&values)[j] += tile[i + j];
    *reinterpret_cast<Values*>(c + place) = values;
  }
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? product<float4> : product<float>;
  const auto a = sample_values(N * K, 1), b = sample_values(K * N, 2), old = sample_values(N * N, 3);
  DeviceArray<half> device_a(std::vector<half>(a.begin(), a.end()));
  DeviceArray<half> device_b(std::vector<half>(b.begin(), b.end()));
  DeviceArray<float> device_old(old), c(N * N);
  // A block takes all the shared memory, as the stages of a deep pipeline would.
  int shared = 0;
  check(cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
  launch_twice([&] {
    kernel<<<dim3(N / TILE, N / TILE), BLOCK, shared>>>(device_a, device_b, device_old, c);
  });
  const auto expected = [&](size_t i) {
    double sum = old[i];
    for (int k = 0; k < K; ++k) sum += a[i / N * K + k] * b[k * N + i % N];
    return sum;
  };
  return verify(c, expected, 997);
}
