// divergence: one item in eight needs a long loop, so every warp runs it with four threads.
// Giving the long items to whole warps runs it in an eighth of them.
#include "harness.cuh"

constexpr int N = 1 << 22, BLOCK = 256, EVERY = 8, STEPS = 1024;

__host__ __device__ float refine(float x, int item) {
  if (item % EVERY == 0) {
    for (int step = 0; step < STEPS; ++step) x = x * 0.999f + 0.002f;
  }
  return x;
}

__global__ void refine_slow(const float* in, float* out) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  out[i] = refine(in[i], i);
}

__global__ void refine_fixed(const float* in, float* out) {
  __shared__ float items[BLOCK];
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  items[threadIdx.x] = in[i];
  __syncthreads();
  // Rotating by block spreads the busy warps over the SM's schedulers.
  const int item = threadIdx.x % 32 * EVERY + (threadIdx.x / 32 + blockIdx.x) % EVERY;
  items[item] = refine(items[item], item);
  __syncthreads();
  out[i] = items[threadIdx.x];
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? refine_fixed : refine_slow;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { kernel<<<N / BLOCK, BLOCK>>>(in, out); });
  return verify(out, [&](size_t i) { return refine(values[i], i); }, 97);
}
