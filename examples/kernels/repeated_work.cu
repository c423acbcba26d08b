// repeated-work: every thread of a block sums the same series for the block's row.
// One thread can do that for all of them.
#include "harness.cuh"

constexpr int ROWS = 1 << 14, WIDTH = 256, TERMS = 256;

__host__ __device__ float weight(int row) {
  float sum = 0;
  for (int k = 0; k < TERMS; ++k) sum = sum * 0.5f + 1.0f / (row + k + 1);
  return sum;
}

__global__ void weigh_slow(const float* in, float* out) {
  const int i = blockIdx.x * WIDTH + threadIdx.x;
  out[i] = in[i] * weight(blockIdx.x);
}

__global__ void weigh_fixed(const float* in, float* out) {
  __shared__ float shared_weight;
  if (threadIdx.x == 0) shared_weight = weight(blockIdx.x);
  __syncthreads();
  const int i = blockIdx.x * WIDTH + threadIdx.x;
  out[i] = in[i] * shared_weight;
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? weigh_fixed : weigh_slow;
  const auto values = sample_values(ROWS * WIDTH);
  DeviceArray<float> in(values), out(values.size());
  launch_twice([&] { kernel<<<ROWS, WIDTH>>>(in, out); });
  return verify(out, [&](size_t i) { return values[i] * weight(i / WIDTH); }, 97);
}
