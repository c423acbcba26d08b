// small-grid: four blocks leave all but four multiprocessors idle.
#include "harness.cuh"

constexpr int N = 1 << 23, BLOCK = 256;

__global__ void square(const float* in, float* out) {
  for (int i = blockIdx.x * BLOCK + threadIdx.x; i < N; i += gridDim.x * BLOCK) {
    out[i] = in[i] * in[i];
  }
}

int main(int argc, char** argv) {
  const int grid = second_variant(argc, argv) ? N / BLOCK : 4;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { square<<<grid, BLOCK>>>(in, out); });
  return verify(out, [&](size_t i) { return values[i] * values[i]; });
}
