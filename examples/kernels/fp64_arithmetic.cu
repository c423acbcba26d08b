// fp64-arithmetic: a literal without its `f` turns the whole expression into double precision.
#include "harness.cuh"

constexpr int N = 1 << 22, STEPS = 128;

__global__ void decay_slow(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float x = in[i];
  for (int step = 0; step < STEPS; ++step) x = (x * 0.99 + 0.003) * 0.999 + 0.001;
  out[i] = x;
}

__global__ void decay_fixed(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float x = in[i];
  for (int step = 0; step < STEPS; ++step) x = (x * 0.99f + 0.003f) * 0.999f + 0.001f;
  out[i] = x;
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? decay_fixed : decay_slow;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { kernel<<<N / 256, 256>>>(in, out); });
  const auto decayed = [&](size_t i) {
    double x = values[i];
    for (int step = 0; step < STEPS; ++step) x = (x * 0.99 + 0.003) * 0.999 + 0.001;
    return x;
  };
  return verify(out, decayed, 97);
}
