// instruction-cache: unrolled in full, the loop is over 100 KB of code that each warp fetches anew.
#include "harness.cuh"

constexpr int BLOCK = 32, BLOCKS_PER_SM = 32, STEPS = 8192, ROUNDS = 4;

template <int UNROLL>
__host__ __device__ float orbit(float x) {
  float y = 1 - x;
#pragma unroll 1
  for (int round = 0; round < ROUNDS; ++round) {
#pragma unroll UNROLL
    for (int step = 0; step < STEPS; ++step) {
      x = x * 0.999f + 0.002f;
      y = y * 0.998f + 0.001f;
    }
  }
  return x + y;
}

template <int UNROLL>
__global__ void orbits(const float* in, float* out) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  out[i] = orbit<UNROLL>(in[i]);
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? orbits<32> : orbits<STEPS>;
  const int grid = BLOCKS_PER_SM * multiprocessors();
  const auto values = sample_values(grid * BLOCK);
  DeviceArray<float> in(values), out(values.size());
  launch_twice([&] { kernel<<<grid, BLOCK>>>(in, out); });
  return verify(out, [&](size_t i) { return orbit<1>(values[i]); }, 97);
}
