// local-memory: an array whose index is known only at run time can't live in registers.
// Unrolling the loops makes every index a constant.
#include "harness.cuh"

constexpr int N = 1 << 22, TAPS = 32, ROUNDS = 8;

template <int UNROLL>
__host__ __device__ float smooth(float x) {
  float taps[TAPS];
#pragma unroll UNROLL
  for (int k = 0; k < TAPS; ++k) taps[k] = x + k;
  for (int round = 0; round < ROUNDS; ++round) {
#pragma unroll UNROLL
    for (int k = 0; k < TAPS; ++k) taps[k] = 0.5f * (taps[k] + taps[(k + 5) % TAPS]);
  }
  return taps[0];
}

__global__ void smooth_slow(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = smooth<1>(in[i]);
}

__global__ void smooth_fixed(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = smooth<TAPS>(in[i]);
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? smooth_fixed : smooth_slow;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { kernel<<<N / 256, 256>>>(in, out); });
  return verify(out, [&](size_t i) { return smooth<1>(values[i]); }, 97);
}
