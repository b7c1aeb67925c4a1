// Reductions over one thread block, in a fixed order. Every thread must call, and gets the result.
#pragma once

#include <cstdint>

namespace torchlingam::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kThreads = 128;

template <int Count>
__device__ void block_sum(double (&values)[Count]) {
  __shared__ double partial[kThreads / kWarp][Count];
  for (int k = 0; k < Count; ++k) {
    for (int offset = kWarp / 2; offset > 0; offset /= 2)
      values[k] += __shfl_down_sync(0xffffffffu, values[k], offset);
    if (threadIdx.x % kWarp == 0) partial[threadIdx.x / kWarp][k] = values[k];
  }
  __syncthreads();
  for (int k = 0; k < Count; ++k) {
    values[k] = 0;
    for (int warp = 0; warp < kThreads / kWarp; ++warp) values[k] += partial[warp][k];
  }
  __syncthreads();
}

__device__ inline double block_dot(const double* x, const double* y, int64_t size) {
  double sum[1] = {0};
  for (int64_t i = threadIdx.x; i < size; i += kThreads) sum[0] += x[i] * y[i];
  block_sum(sum);
  return sum[0];
}

__device__ inline void keep_better(double& value, int64_t& index, double other, int64_t its_index) {
  if (other > value || (other == value && its_index < index)) value = other, index = its_index;
}

// The largest value, and the lowest index that has it.
__device__ inline void block_best(double& value, int64_t& index) {
  __shared__ double values[kThreads / kWarp];
  __shared__ int64_t indices[kThreads / kWarp];
  for (int offset = kWarp / 2; offset > 0; offset /= 2) {
    const double other = __shfl_down_sync(0xffffffffu, value, offset);
    keep_better(value, index, other, __shfl_down_sync(0xffffffffu, index, offset));
  }
  if (threadIdx.x % kWarp == 0)
    values[threadIdx.x / kWarp] = value, indices[threadIdx.x / kWarp] = index;
  __syncthreads();
  value = values[0], index = indices[0];
  for (int warp = 1; warp < kThreads / kWarp; ++warp)
    keep_better(value, index, values[warp], indices[warp]);
  __syncthreads();
}

}  // namespace torchlingam::cuda
