// remote-memory: the input lies in mapped host memory, so every launch reads it over PCIe.
#include "harness.cuh"

constexpr int N = 1 << 24, BLOCK = 256;

__global__ void scale(const float4* in, float4* out) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  const float4 x = in[i];
  out[i] = make_float4(2 * x.x, 2 * x.y, 2 * x.z, 2 * x.w);
}

int main(int argc, char** argv) {
  const bool fixed = second_variant(argc, argv);
  const auto values = sample_values(N);
  DeviceArray<float> on_device(values), out(N);
  float* on_host = nullptr;
  check(cudaHostAlloc(&on_host, N * sizeof(float), cudaHostAllocMapped));
  std::memcpy(on_host, values.data(), N * sizeof(float));
  const float* in = fixed ? static_cast<float*>(on_device) : on_host;
  launch_twice([&] {
    scale<<<N / 4 / BLOCK, BLOCK>>>(reinterpret_cast<const float4*>(in),
                                    reinterpret_cast<float4*>(static_cast<float*>(out)));
  });
  check(cudaFreeHost(on_host));
  return verify(out, [&](size_t i) { return 2 * values[i]; }, 97);
}
