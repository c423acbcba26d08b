// atomic-contention: every thread adds to one of 16 global counters. Counting in shared memory
// first leaves 16 global additions for each block.
#include "harness.cuh"

constexpr int N = 1 << 23, BINS = 16, BLOCK = 256, GRID = 2048;

__global__ void histogram_slow(const float* in, int* bins) {
  for (int i = blockIdx.x * BLOCK + threadIdx.x; i < N; i += GRID * BLOCK) {
    atomicAdd(&bins[int(in[i] * BINS)], 1);
  }
}

__global__ void histogram_fixed(const float* in, int* bins) {
  __shared__ int own[BINS];
  if (threadIdx.x < BINS) own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * BLOCK + threadIdx.x; i < N; i += GRID * BLOCK) {
    atomicAdd(&own[int(in[i] * BINS)], 1);
  }
  __syncthreads();
  if (threadIdx.x < BINS) atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? histogram_fixed : histogram_slow;
  const auto values = sample_values(N);
  DeviceArray<float> in(values);
  DeviceArray<int> bins(BINS);
  launch_twice([&] {
    bins.clear();
    kernel<<<GRID, BLOCK>>>(in, bins);
  });
  std::vector<int> counts(BINS);
  for (float value : values) ++counts[int(value * BINS)];
  return verify(bins, [&](size_t bin) { return counts[bin]; });
}
