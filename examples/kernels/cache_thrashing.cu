// cache-thrashing: each of 16 thresholds sweeps an array larger than L2, so DRAM serves it 16
// times. When neighbouring blocks take the same part for different thresholds, L2 serves 15.
#include "harness.cuh"

constexpr int N = 1 << 26, THRESHOLDS = 16, BLOCK = 256, PART = 8192, PARTS = N / PART;

__global__ void count_above(const float* in, int* counts, bool by_part) {
  const int part = by_part ? blockIdx.x / THRESHOLDS : blockIdx.x % PARTS;
  const int threshold = by_part ? blockIdx.x % THRESHOLDS : blockIdx.x / PARTS;
  int count = 0;
#pragma unroll
  for (int i = 0; i < PART; i += BLOCK) {
    count += in[part * PART + i + threadIdx.x] * THRESHOLDS > threshold;
  }
  for (int offset = 16; offset > 0; offset /= 2) count += __shfl_xor_sync(~0u, count, offset);
  if (threadIdx.x % 32 == 0) atomicAdd(&counts[part * THRESHOLDS + threshold], count);
}

int main(int argc, char** argv) {
  const bool fixed = second_variant(argc, argv);
  const auto values = sample_values(N);
  DeviceArray<float> in(values);
  DeviceArray<int> counts(PARTS * THRESHOLDS);
  launch_twice([&] {
    counts.clear();
    count_above<<<PARTS * THRESHOLDS, BLOCK>>>(in, counts, fixed);
  });
  const auto above = [&](size_t i) {
    const float* part = &values[i / THRESHOLDS * PART];
    int count = 0;
    for (int k = 0; k < PART; ++k) count += part[k] * THRESHOLDS > i % THRESHOLDS;
    return count;
  };
  return verify(counts, above, 97);
}
