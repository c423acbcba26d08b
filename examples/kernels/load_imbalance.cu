// load-imbalance: the first eighth of the items takes 64 times the steps of the rest. Contiguous
// shares give all of them to a few blocks; interleaved shares give each block some.
#include "harness.cuh"

constexpr int BLOCK = 256, ROWS_PER_BLOCK = 64, LONG = 2048, SHORT = 32;

__host__ __device__ float settle(float x, int row, int rows) {
  const int steps = row < rows / 8 ? LONG : SHORT;
  for (int step = 0; step < steps; ++step) x = x * 0.9995f + 0.001f;
  return x;
}

__global__ void settle_rows(const float* in, float* out, bool interleaved) {
  for (int k = 0; k < ROWS_PER_BLOCK; ++k) {
    const int row = interleaved ? k * gridDim.x + blockIdx.x : blockIdx.x * ROWS_PER_BLOCK + k;
    const int i = row * BLOCK + threadIdx.x;
    out[i] = settle(in[i], row, gridDim.x * ROWS_PER_BLOCK);
  }
}

int main(int argc, char** argv) {
  const bool fixed = second_variant(argc, argv);
  const int grid = 4 * multiprocessors(), rows = grid * ROWS_PER_BLOCK;
  const auto values = sample_values(rows * BLOCK);
  DeviceArray<float> in(values), out(values.size());
  launch_twice([&] { settle_rows<<<grid, BLOCK>>>(in, out, fixed); });
  return verify(out, [&](size_t i) { return settle(values[i], i / BLOCK, rows); }, 997);
}
