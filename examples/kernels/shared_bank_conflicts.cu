// shared-bank-conflicts: each thread sums a row of a tile. With 32 floats to a row, a warp's
// 32 reads fall in one bank; one float of padding spreads them over all banks.
#include "harness.cuh"

constexpr int ROWS = 1 << 19, WIDTH = 32, BLOCK = 128;

template <int PADDING>
__device__ void sum_rows(const float* in, float* out) {
  __shared__ float tile[BLOCK][WIDTH + PADDING];
  const float* rows = in + blockIdx.x * BLOCK * WIDTH;
  for (int i = threadIdx.x; i < BLOCK * WIDTH; i += BLOCK) tile[i / WIDTH][i % WIDTH] = rows[i];
  __syncthreads();
  const volatile float* row = tile[threadIdx.x];  // keeps the loads 4 bytes wide
  float sum = 0;
  for (int round = 1; round <= 4; ++round) {
    for (int k = 0; k < WIDTH; ++k) sum += round * row[k];
  }
  out[blockIdx.x * BLOCK + threadIdx.x] = sum;
}

__global__ void row_sums_slow(const float* in, float* out) { sum_rows<0>(in, out); }
__global__ void row_sums_fixed(const float* in, float* out) { sum_rows<1>(in, out); }

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? row_sums_fixed : row_sums_slow;
  const auto values = sample_values(ROWS * WIDTH);
  DeviceArray<float> in(values), out(ROWS);
  launch_twice([&] { kernel<<<ROWS / BLOCK, BLOCK>>>(in, out); });
  return verify(out, [&](size_t row) {
    double sum = 0;
    for (int k = 0; k < WIDTH; ++k) sum += values[row * WIDTH + k];
    return (1 + 2 + 3 + 4) * sum;
  });
}
