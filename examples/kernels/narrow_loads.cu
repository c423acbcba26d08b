// narrow-loads: one byte per thread fills a quarter of what a warp's load can bring.
#include "harness.cuh"

constexpr int N = 1 << 26, BLOCK = 256;

__global__ void invert_slow(const unsigned char* in, unsigned char* out) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  out[i] = ~in[i];
}

__global__ void invert_fixed(const unsigned char* in, unsigned char* out) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  const uint4 bytes = reinterpret_cast<const uint4*>(in)[i];
  reinterpret_cast<uint4*>(out)[i] = make_uint4(~bytes.x, ~bytes.y, ~bytes.z, ~bytes.w);
}

int main(int argc, char** argv) {
  const bool fixed = second_variant(argc, argv);
  const auto kernel = fixed ? invert_fixed : invert_slow;
  const int grid = N / BLOCK / (fixed ? sizeof(uint4) : 1);
  std::vector<unsigned char> values(N);
  for (int i = 0; i < N; ++i) values[i] = i % 251;
  DeviceArray<unsigned char> in(values), out(N);
  launch_twice([&] { kernel<<<grid, BLOCK>>>(in, out); });
  return verify(out, [&](size_t i) { return 255 - values[i]; }, 97);
}
