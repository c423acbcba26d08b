// tail-wave: one block more than the GPU holds at once runs by itself in a second wave.
// Many small blocks share the same work evenly.
#include "harness.cuh"

constexpr int BLOCK = 1024, ITEMS_PER_THREAD = 16, STEPS = 2048;

__host__ __device__ float relax(float x) {
  for (int step = 0; step < STEPS; ++step) x = x * 0.9995f + 0.001f;
  return x;
}

__global__ void relax_all(const float* in, float* out, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    out[i] = relax(in[i]);
  }
}

int main(int argc, char** argv) {
  const bool fixed = second_variant(argc, argv);
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, relax_all, BLOCK, 0));
  const int blocks = resident * multiprocessors() + 1, count = blocks * BLOCK * ITEMS_PER_THREAD;
  const auto values = sample_values(count);
  DeviceArray<float> in(values), out(count);
  const int grid = fixed ? count / 128 : blocks, block = fixed ? 128 : BLOCK;
  launch_twice([&] { relax_all<<<grid, block>>>(in, out, count); });
  return verify(out, [&](size_t i) { return relax(values[i]); }, 997);
}
