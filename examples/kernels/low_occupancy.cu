// low-occupancy: each block reserves 48 KB of shared memory for the 256 bytes that it uses, so
// too few warps are resident to cover their loads.
#include "harness.cuh"

constexpr int N = 1 << 24, BLOCK = 64;

__global__ void mirror_blocks(const float* in, float* out) {
  extern __shared__ float staged[];
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  staged[threadIdx.x] = in[i];
  __syncthreads();
  out[i] = staged[BLOCK - 1 - threadIdx.x];
}

int main(int argc, char** argv) {
  const size_t shared_bytes = second_variant(argc, argv) ? BLOCK * sizeof(float) : 48 * 1024;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { mirror_blocks<<<N / BLOCK, BLOCK, shared_bytes>>>(in, out); });
  return verify(out, [&](size_t i) { return values[i ^ (BLOCK - 1)]; });
}
