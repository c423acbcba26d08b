// tiny-blocks: a block of one warp ends sooner than the GPU can start the next one.
#include "harness.cuh"

constexpr int N = 1 << 24;

__global__ void scale(const float4* in, float4* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 x = in[i];
  out[i] = make_float4(2 * x.x, 2 * x.y, 2 * x.z, 2 * x.w);
}

int main(int argc, char** argv) {
  const int block = second_variant(argc, argv) ? 256 : 32;
  const auto values = sample_values(N);
  DeviceArray<float> in(values), out(N);
  launch_twice([&] {
    scale<<<N / 4 / block, block>>>(reinterpret_cast<const float4*>(static_cast<float*>(in)),
                                    reinterpret_cast<float4*>(static_cast<float*>(out)));
  });
  return verify(out, [&](size_t i) { return 2 * values[i]; }, 97);
}
