// low-reuse: the naive product loads each input once per use; the tiled one once per tile.
#include "harness.cuh"

constexpr int N = 1024, TILE = 16;

__global__ void gemm_naive(const float* a, const float* b, float* c) {
  const int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < N; ++k) sum += a[row * N + k] * b[k * N + column];
  c[row * N + column] = sum;
}

__global__ void gemm_tiled(const float* a, const float* b, float* c) {
  __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < N; start += TILE) {
    tile_a[y][x] = a[row * N + start + x];
    tile_b[y][x] = b[(start + y) * N + column];
    __syncthreads();
    for (int k = 0; k < TILE; ++k) sum += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  c[row * N + column] = sum;
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv, "naive", "tiled") ? gemm_tiled : gemm_naive;
  const auto a = sample_values(N * N, 1), b = sample_values(N * N, 2);
  DeviceArray<float> device_a(a), device_b(b), c(N * N);
  const dim3 grid(N / TILE, N / TILE), block(TILE, TILE);
  launch_twice([&] { kernel<<<grid, block>>>(device_a, device_b, c); });
  const auto product = [&](size_t i) {
    double sum = 0;
    for (int k = 0; k < N; ++k) sum += a[i / N * N + k] * b[k * N + i % N];
    return sum;
  };
  return verify(c, product, 97);
}
