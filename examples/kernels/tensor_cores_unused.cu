// tensor-cores-unused: a half-precision matrix product on the ordinary FMA pipe, and with WMMA.
#include <cuda_fp16.h>
#include <mma.h>

#include "harness.cuh"

constexpr int N = 2048, TILE = 64, DEPTH = 16, SIDE = 4;

// Each thread holds 4 x 4 results, so arithmetic and not loading is the limit.
__global__ void product_slow(const half* a, const half* b, float* c) {
  __shared__ __align__(16) float tile_a[DEPTH][TILE + SIDE], tile_b[DEPTH][TILE];
  const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  const int y = threadIdx.x / 16 * SIDE, x = threadIdx.x % 16 * SIDE;
  float sums[SIDE][SIDE] = {};
  for (int start = 0; start < N; start += DEPTH) {
    for (int i = threadIdx.x; i < DEPTH * TILE; i += blockDim.x) {
      tile_a[i % DEPTH][i / DEPTH] = __half2float(a[(top + i / DEPTH) * N + start + i % DEPTH]);
      tile_b[i / TILE][i % TILE] = __half2float(b[(start + i / TILE) * N + left + i % TILE]);
    }
    __syncthreads();
    for (int k = 0; k < DEPTH; ++k) {
      for (int i = 0; i < SIDE; ++i) {
        for (int j = 0; j < SIDE; ++j) sums[i][j] += tile_a[k][y + i] * tile_b[k][x + j];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < SIDE; ++i) {
    for (int j = 0; j < SIDE; ++j) c[(top + y + i) * N + left + x + j] = sums[i][j];
  }
}

// Each of the 8 warps holds 16 x 32 results.
__global__ void product_fixed(const half* a, const half* b, float* c) {
  using namespace nvcuda::wmma;
  const int warp = threadIdx.x / 32;
  const int top = blockIdx.y * TILE + warp / 2 * 16, left = blockIdx.x * TILE + warp % 2 * 32;
  fragment<matrix_a, 16, 16, 16, half, row_major> from_a;
  fragment<matrix_b, 16, 16, 16, half, row_major> from_b;
  fragment<accumulator, 16, 16, 16, float> sums[2];
  for (auto& sum : sums) fill_fragment(sum, 0.0f);
  for (int k = 0; k < N; k += 16) {
    load_matrix_sync(from_a, a + top * N + k, N);
    for (int j = 0; j < 2; ++j) {
      load_matrix_sync(from_b, b + k * N + left + 16 * j, N);
      mma_sync(sums[j], from_a, from_b, sums[j]);
    }
  }
  for (int j = 0; j < 2; ++j) {
    store_matrix_sync(c + top * N + left + 16 * j, sums[j], N, mem_row_major);
  }
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? product_fixed : product_slow;
  const auto a = sample_values(N * N, 1), b = sample_values(N * N, 2);
  DeviceArray<half> device_a(std::vector<half>(a.begin(), a.end()));
  DeviceArray<half> device_b(std::vector<half>(b.begin(), b.end()));
  DeviceArray<float> c(N * N);
  launch_twice([&] { kernel<<<dim3(N / TILE, N / TILE), 256>>>(device_a, device_b, c); });
  const auto product = [&](size_t i) {
    double sum = 0;
    for (int k = 0; k < N; ++k) sum += a[i / N * N + k] * b[k * N + i % N];
    return sum;
  };
  return verify(c, product, 997);
}
