// uncoalesced-global: neighbouring threads walk down a column, so each touches its own sector.
#include "harness.cuh"

constexpr int N = 4096;

__global__ void scale_slow(const float* in, float* out) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y;
  out[row * N + column] = 2 * in[row * N + column];
}

__global__ void scale_fixed(const float* in, float* out) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
  out[row * N + column] = 2 * in[row * N + column];
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? scale_fixed : scale_slow;
  const auto values = sample_values(N * N);
  DeviceArray<float> in(values), out(N * N);
  launch_twice([&] { kernel<<<dim3(N / 256, N), 256>>>(in, out); });
  return verify(out, [&](size_t i) { return 2 * values[i]; });
}
