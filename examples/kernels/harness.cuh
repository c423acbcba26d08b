// What every example shares: checked CUDA calls, device arrays, and the comparison of results.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <cuda_runtime.h>

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(2);
  }
}

template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& host) : size_(host.size()) {
    check(cudaMalloc(&data_, size_ * sizeof(T)));
    check(cudaMemcpy(data_, host.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  explicit DeviceArray(size_t size) : DeviceArray(std::vector<T>(size)) {}
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  operator T*() const { return data_; }

  void clear() { check(cudaMemset(data_, 0, size_ * sizeof(T))); }

  std::vector<T> to_host() const {
    std::vector<T> host(size_);
    check(cudaMemcpy(host.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost));
    return host;
  }

 private:
  T* data_ = nullptr;
  size_t size_;
};

// Multiples of 1/16 in [0, 1): exact in half precision, and their sums are exact in float.
inline std::vector<float> sample_values(size_t count, unsigned seed = 1) {
  std::vector<float> values(count);
  for (float& value : values) {
    seed = seed * 1664525u + 1013904223u;
    value = static_cast<float>(seed >> 28) / 16.0f;
  }
  return values;
}

// Reads the program's one argument, which is the name of a variant.
inline bool second_variant(int argc, char** argv, const char* first = "slow",
                           const char* second = "fixed") {
  if (argc != 2 || (std::strcmp(argv[1], first) && std::strcmp(argv[1], second))) {
    std::fprintf(stderr, "usage: %s %s|%s\n", argv[0], first, second);
    std::exit(64);
  }
  return !std::strcmp(argv[1], second);
}

// The first launch is the warm-up; capture the second.
template <typename Launch>
void launch_twice(Launch launch) {
  for (int run = 0; run < 2; ++run) {
    launch();
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
  }
}

// Compares every `step`th result with `expected(index)`. Returns the program's exit code.
template <typename T, typename Expected>
int verify(const DeviceArray<T>& device, Expected expected, size_t step = 1) {
  const std::vector<T> results = device.to_host();
  for (size_t i = 0; i < results.size(); i += step) {
    const double want = expected(i), got = results[i];
    if (!(std::fabs(got - want) <= 1e-3 * (1.0 + std::fabs(want)))) {
      std::fprintf(stderr, "wrong result at %zu: %g, not %g\n", i, got, want);
      return 1;
    }
  }
  std::puts("correct");
  return 0;
}

inline int multiprocessors() {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}
