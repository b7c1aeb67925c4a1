// Reductions over one thread block, in a fixed order. Every thread must call, and gets the result.
#pragma once

#include <cstdint>

namespace torchlingam::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kThreads = 128;  // of a block, unless its launch says otherwise
inline constexpr int kMostThreads = 1024;

template <int Count>
__device__ void block_sum(double (&values)[Count]) {
  __shared__ double partial[Count][kMostThreads / kWarp], total[Count];
  const unsigned warps = blockDim.x / kWarp;
  for (int k = 0; k < Count; ++k) {
    for (int offset = kWarp / 2; offset > 0; offset /= 2)
      values[k] += __shfl_down_sync(0xffffffffu, values[k], offset);
    if (threadIdx.x % kWarp == 0) partial[k][threadIdx.x / kWarp] = values[k];
  }
  __syncthreads();
  for (int k = 0; threadIdx.x < kWarp && k < Count; ++k) {
    double sum = threadIdx.x < warps ? partial[k][threadIdx.x] : 0;
    for (int offset = warps / 2; offset > 0; offset /= 2)
      sum += __shfl_down_sync(0xffffffffu, sum, offset);
    if (threadIdx.x == 0) total[k] = sum;
  }
  __syncthreads();
  for (int k = 0; k < Count; ++k) values[k] = total[k];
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
  __shared__ double values[kMostThreads / kWarp];
  __shared__ int64_t indices[kMostThreads / kWarp];
  for (int offset = kWarp / 2; offset > 0; offset /= 2) {
    const double other = __shfl_down_sync(0xffffffffu, value, offset);
    keep_better(value, index, other, __shfl_down_sync(0xffffffffu, index, offset));
  }
  if (threadIdx.x % kWarp == 0)
    values[threadIdx.x / kWarp] = value, indices[threadIdx.x / kWarp] = index;
  __syncthreads();
  value = values[0], index = indices[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp)
    keep_better(value, index, values[warp], indices[warp]);
  __syncthreads();
}

}  // namespace torchlingam::cuda
