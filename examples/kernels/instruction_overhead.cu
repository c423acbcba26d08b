// instruction-overhead: a filter whose radius is an argument clamps every index and can't unroll.
// With the radius as a constant, only the threads at the two ends need a bounds test.
#include <algorithm>

#include "harness.cuh"

constexpr int N = 1 << 23, RADIUS = 8;

__device__ float clamped_sum(const float* in, long long i, long long n, int radius) {
  float sum = 0;
  for (int k = -radius; k <= radius; ++k) sum += in[min(max(i + k, 0LL), n - 1)];
  return sum;
}

__global__ void filter_slow(const float* in, float* out, long long n, int radius) {
  const long long i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = clamped_sum(in, i, n, radius);
}

__global__ void filter_fixed(const float* in, float* out, long long n, int radius) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  if (i < RADIUS || i >= N - RADIUS) {
    sum = clamped_sum(in, i, n, radius);
  } else {
    for (int k = -RADIUS; k <= RADIUS; ++k) sum += in[i + k];
  }
  out[i] = sum;
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? filter_fixed : filter_slow;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { kernel<<<N / 256, 256>>>(in, out, N, RADIUS); });
  const auto filtered = [&](size_t i) {
    double sum = 0;
    for (int k = -RADIUS; k <= RADIUS; ++k) sum += values[std::min(std::max(int(i) + k, 0), N - 1)];
    return sum;
  };
  return verify(out, filtered, 97);
}
