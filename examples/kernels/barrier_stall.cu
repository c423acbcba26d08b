// barrier-stall: one warp adds up the whole block's values while 31 wait at the barrier.
// When each warp adds its own first, the serial part is five shuffles.
#include "harness.cuh"

constexpr int N = 1 << 23, BLOCK = 1024;

__device__ float warp_sum(float x) {
  for (int offset = 16; offset > 0; offset /= 2) x += __shfl_xor_sync(~0u, x, offset);
  return x;
}

__global__ void centre_slow(const float* in, float* out) {
  __shared__ float items[BLOCK], total;
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  items[threadIdx.x] = in[i];
  __syncthreads();
  if (threadIdx.x < 32) {
    float sum = 0;
    for (int k = 0; k < BLOCK; k += 32) sum += warp_sum(items[k + threadIdx.x]);
    if (threadIdx.x == 0) total = sum;
  }
  __syncthreads();
  out[i] = items[threadIdx.x] - total / BLOCK;
}

__global__ void centre_fixed(const float* in, float* out) {
  __shared__ float sums[BLOCK / 32];
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  const float item = in[i], sum = warp_sum(item);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  out[i] = item - warp_sum(sums[threadIdx.x % 32]) / BLOCK;
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? centre_fixed : centre_slow;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { kernel<<<N / BLOCK, BLOCK>>>(in, out); });
  std::vector<double> totals(N / BLOCK);
  for (int i = 0; i < N; ++i) totals[i / BLOCK] += values[i];
  return verify(out, [&](size_t i) { return values[i] - totals[i / BLOCK] / BLOCK; });
}
