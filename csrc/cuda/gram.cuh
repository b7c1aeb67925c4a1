// Gaussian Gram matrices, made as they are used. See torchlingam/ops/gram.py and gram_factor.py.
#pragma once

#include "../portable.h"
#include "block.cuh"
#include "launches.h"

namespace torchlingam::cuda {

inline constexpr int kColumnsAtOnce = 8;

// `points` is one member's (columns, rows).
template <class Real>
__device__ Real gaussian(const Real* points, int64_t columns, int64_t rows, int64_t s, int64_t t) {
  Real square = 0;
  for (int64_t c = 0; c < columns; ++c) {
    const Real difference = points[c * rows + t] - points[c * rows + s];
    square += difference * difference;
  }
  return exp(square * Real(-0.5));
}

// A block takes one row of both matrices, and writes its sums of K, L, K L, K K and L L.
__global__ void gram_row_sums(const double* x, const double* y, int64_t x_columns,
                              int64_t y_columns, int64_t rows, double* out) {
  const int64_t member = blockIdx.x / rows, s = blockIdx.x % rows;
  double sums[5] = {};
  for (int64_t t = threadIdx.x; t < rows; t += kThreads) {
    const double k = gaussian(x + member * x_columns * rows, x_columns, rows, s, t);
    const double l = gaussian(y + member * y_columns * rows, y_columns, rows, s, t);
    sums[0] += k, sums[1] += l, sums[2] += k * l, sums[3] += k * k, sums[4] += l * l;
  }
  block_sum(sums);
  if (threadIdx.x == 0)
    for (int k = 0; k < 5; ++k) out[int64_t{blockIdx.x} * 5 + k] = sums[k];
}

__global__ void gram_row_gradient(const double* x, const double* y, int64_t x_columns,
                                  int64_t y_columns, int64_t rows, const double* offsets,
                                  double* gradient) {
  const int64_t member = blockIdx.x / rows, s = blockIdx.x % rows;
  x += member * x_columns * rows, y += member * y_columns * rows, offsets += member * rows;
  for (int64_t first = 0; first < x_columns; first += kColumnsAtOnce) {
    double pulls[kColumnsAtOnce] = {};
    for (int64_t t = threadIdx.x; t < rows; t += kThreads) {
      const double weight = gaussian(x, x_columns, rows, s, t) *
                            (gaussian(y, y_columns, rows, s, t) - offsets[s] - offsets[t]);
      for (int k = 0; k < kColumnsAtOnce; ++k)
        if (first + k < x_columns)
          pulls[k] += weight * (x[(first + k) * rows + t] - x[(first + k) * rows + s]);
    }
    block_sum(pulls);
    for (int k = 0; k < kColumnsAtOnce; ++k)
      if (threadIdx.x == 0 && first + k < x_columns)
        gradient[(member * x_columns + first + k) * rows + s] = pulls[k];
  }
}

// Writes row `rank` of each member's factor, (members, max_rank, rows). Each of a member's blocks
// leaves the largest of its diagonal in `next`, and the next step finds its pivot among those.
// The step at `max_rank` writes only the remainders.
template <class Real>
__global__ void factor_step(const Real* points, int64_t blocks, int64_t columns, int64_t rows,
                            int64_t max_rank, int64_t rank, double tolerance, const Pivot* offered,
                            Pivot* next, Real* factor, Real* diagonal, int64_t* ranks,
                            double* remainders) {
  const int64_t member = blockIdx.x / blocks, block = blockIdx.x % blocks;
  Pivot pivot{rank == 0 ? 1.0 : 0.0, 0}, largest{0, 0};
  for (int64_t k = member * blocks + threadIdx.x; rank > 0 && k < (member + 1) * blocks;
       k += kThreads)
    keep_better(pivot.remainder, pivot.row, offered[k].remainder, offered[k].row);
  block_best(pivot.remainder, pivot.row);
  const bool going = rank < max_rank && pivot.remainder > tolerance;
  if (block == 0 && threadIdx.x == 0) {
    remainders[member] = pivot.remainder;
    if (going || rank == 0) ranks[member] = rank + going;
  }
  if (rank == max_rank) return;

  points += member * columns * rows, factor += member * max_rank * rows, diagonal += member * rows;
  for (int64_t t = block * kThreads + threadIdx.x; t < rows; t += blocks * kThreads) {
    Real entry = 0;
    if (going) {
      entry = gaussian(points, columns, rows, pivot.row, t);
      for (int64_t k = 0; k < rank; ++k)
        entry -= factor[k * rows + pivot.row] * factor[k * rows + t];
      entry /= sqrt(Real(pivot.remainder));
      diagonal[t] = (rank == 0 ? 1 : diagonal[t]) - entry * entry;
      keep_better(largest.remainder, largest.row, diagonal[t], t);
    }
    factor[rank * rows + t] = entry;
  }
  if (going) block_best(largest.remainder, largest.row);
  if (threadIdx.x == 0) next[blockIdx.x] = going ? largest : pivot;
}

}  // namespace torchlingam::cuda
