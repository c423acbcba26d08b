// slow-math: an exponential and a division for each term of a series that a product can carry.
#include "harness.cuh"

constexpr int N = 1 << 22, TERMS = 64;

__global__ void series_slow(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float x = in[i];
  float sum = 0;
  for (int k = 0; k < TERMS; ++k) sum += __fdividef(1.0f, __expf(k * x));
  out[i] = sum;
}

__global__ void series_fixed(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float ratio = __expf(-in[i]);
  float sum = 0;
  for (int k = 0; k < TERMS; ++k) sum = sum * ratio + 1;
  out[i] = sum;
}

int main(int argc, char** argv) {
  const auto kernel = second_variant(argc, argv) ? series_fixed : series_slow;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] { kernel<<<N / 256, 256>>>(in, out); });
  const auto series = [&](size_t i) {
    double sum = 0;
    for (int k = 0; k < TERMS; ++k) sum += std::exp(-k * double(values[i]));
    return sum;
  };
  return verify(out, series, 97);
}
