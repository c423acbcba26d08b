// load-latency: each thread waits for one load before it issues the next, so too few bytes
// are in flight. Unrolling issues sixteen loads before the first wait.
#include "harness.cuh"

constexpr int BLOCK = 256, BLOCKS_PER_SM = 2, ROWS = 512;

template <int UNROLL>
__device__ void sum_columns(const int* in, int* out) {
  const int column = blockIdx.x * BLOCK + threadIdx.x, columns = gridDim.x * BLOCK;
  int sum = 0;
#pragma unroll UNROLL
  for (int row = 0; row < ROWS; ++row) sum += in[row * columns + column];
  out[column] = sum;
}

__global__ void column_sums_slow(const int* in, int* out) { sum_columns<1>(in, out); }
__global__ void column_sums_fixed(const int* in, int* out) { sum_columns<16>(in, out); }

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? column_sums_fixed : column_sums_slow;
  const int grid = BLOCKS_PER_SM * multiprocessors(), columns = grid * BLOCK;
  std::vector<int> values(size_t(ROWS) * columns);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 13;
  DeviceArray<int> in(values);
  DeviceArray<int> out(columns);
  launch_twice([&] { kernel<<<grid, BLOCK>>>(in, out); });
  const auto column_sum = [&](size_t column) {
    int sum = 0;
    for (size_t row = 0; row < ROWS; ++row) sum += values[row * columns + column];
    return sum;
  };
  return verify(out, column_sum, 97);
}
