// A first kernel: compare its launch shape, time and occupancy at several block sizes.
// usage: vector_add [BLOCK_SIZE [ELEMENTS]]
#include "harness.cuh"

__global__ void vector_add(const float* a, const float* b, float* sum, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

int main(int argc, char** argv) {
  const int block = argc > 1 ? std::atoi(argv[1]) : 256;
  const int count = argc > 2 ? std::atoi(argv[2]) : 1 << 24;
  if (block < 1 || block > 1024 || count < 1 || count > 1 << 30) {
    std::fprintf(stderr, "usage: %s [BLOCK_SIZE (1 to 1024) [ELEMENTS]]\n", argv[0]);
    return 64;
  }
  const auto a = sample_values(count, 1), b = sample_values(count, 2);
  DeviceArray<float> device_a(a), device_b(b), sum(count);
  const int grid = (count + block - 1) / block;
  launch_twice([&] { vector_add<<<grid, block>>>(device_a, device_b, sum, count); });
  return verify(sum, [&](size_t i) { return a[i] + b[i]; });
}
