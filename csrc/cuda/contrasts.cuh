// Contrasts of columns and of pairwise residuals, their gradients, and the residual update.
//
// A block takes one segment of rows of one item, and writes its own sums, (segments, items, ...).
// Items vary fastest over the grid, so blocks that run together share their rows in cache.
#pragma once

#include "../entropy_formula.h"
#include "block.cuh"

namespace torchlingam::cuda {

// A thread's product of factors up to 2 stays finite in float, and its sums stay accurate.
inline constexpr int64_t kSegmentRows = 64 * kThreads;

struct Segment {
  int64_t item, begin, end;

  __device__ Segment(int64_t items, int64_t rows)
      : item(blockIdx.x % items), begin(blockIdx.x / items * kSegmentRows) {
    end = begin + kSegmentRows < rows ? begin + kSegmentRows : rows;
  }
};

__device__ inline float power_of_two(float y) { return exp2f(y); }
__device__ inline double power_of_two(double y) { return exp2(y); }

// The residual's scale is held as the sum of two numbers: one float would bias every row alike.
template <class Real>
class ContrastSum {
 public:
  __device__ explicit ContrastSum(double rescale)
      : high_(Real(rescale * kInputScale)), low_(Real(rescale * kInputScale - high_)) {}

  __device__ void add(Real residual) {
    const Real v = fma(residual, high_, residual * low_), size = fabs(v);
    magnitude_ += size - Real(kTypicalMagnitude);
    product_ += product_ * power_of_two(-size);
    odd_ += v * power_of_two(v * Real(-kLn2 / 8) * v);
    ++count_;
  }

  __device__ void write(double* sums) const {
    sums[0] = (magnitude_ + count_ * kTypicalMagnitude) / kInputScale +
              log(static_cast<double>(product_)) - count_ * kLn2;
    sums[1] = odd_ / kInputScale;
  }

 private:
  Real high_, low_, magnitude_ = 0, product_ = 1, odd_ = 0;
  int count_ = 0;
};

template <int Count>
__device__ void write_block_sums(double (&sums)[Count], double* out) {
  block_sum(sums);
  if (threadIdx.x == 0)
    for (int k = 0; k < Count; ++k) out[int64_t{blockIdx.x} * Count + k] = sums[k];
}

template <class Real>
__global__ void column_sums(const Real* columns, int64_t variables, int64_t rows, double* out) {
  const Segment segment(variables, rows);
  ContrastSum<Real> sum(1);
  for (int64_t t = segment.begin + threadIdx.x; t < segment.end; t += kThreads)
    sum.add(columns[segment.item * rows + t]);
  double sums[2];
  sum.write(sums);
  write_block_sums(sums, out);
}

__device__ inline Projection project(const double* x, const double* y, int64_t rank) {
  const double slope = block_dot(x, y, rank);
  double left[1] = {0};
  for (int64_t k = threadIdx.x; k < rank; k += kThreads)
    left[0] += (x[k] - slope * y[k]) * (x[k] - slope * y[k]);
  block_sum(left);
  return {slope, reciprocal_root(left[0])};
}

// A pair that names no variable gets a NaN slope, and so NaN sums: raising would need a wait.
__global__ void project_pairs(const double* factor, int64_t variables, int64_t rank,
                              const int64_t* pairs, Projection* out) {
  const int64_t i = pairs[2 * int64_t{blockIdx.x}], j = pairs[2 * int64_t{blockIdx.x} + 1];
  const bool valid = i >= 0 && i < variables && j >= 0 && j < variables;
  const Projection result =
      valid ? project(factor + i * rank, factor + j * rank, rank) : Projection{NAN, NAN};
  if (threadIdx.x == 0) out[blockIdx.x] = result;
}

template <class Real>
__device__ void add_pair(const Real* x, const Real* y, const Segment& segment,
                         Projection projection, double* sums) {
  const Real slope = Real(projection.slope);
  ContrastSum<Real> x_on_y(projection.rescale), y_on_x(projection.rescale);
#pragma unroll 4
  for (int64_t t = segment.begin + threadIdx.x; t < segment.end; t += kThreads) {
    x_on_y.add(x[t] - slope * y[t]);
    y_on_x.add(y[t] - slope * x[t]);
  }
  x_on_y.write(sums);
  y_on_x.write(sums + 2);
}

__global__ void pair_sums(const double* columns, const float* rounded, int64_t rows,
                          const int64_t* pairs, const Projection* projections, int64_t count,
                          double* out) {
  const Segment segment(count, rows);
  const Projection projection = projections[segment.item];
  double sums[4] = {NAN, NAN, NAN, NAN};
  if (projection.slope == projection.slope) {
    const int64_t x = pairs[2 * segment.item] * rows, y = pairs[2 * segment.item + 1] * rows;
    if (rounded && float_suffices(projection))
      add_pair(rounded + x, rounded + y, segment, projection, sums);
    else
      add_pair(columns + x, columns + y, segment, projection, sums);
  }
  write_block_sums(sums, out);
}

// In both deflation kernels the chosen variable has already left `remaining`.
__global__ void deflate_factor(double* factor, int64_t variables, int64_t rank,
                               const bool* remaining, const int64_t* chosen, Projection* out) {
  const int64_t item = blockIdx.x, member = item / variables;
  if (!remaining[item]) return;
  double* target = factor + item * rank;
  const double* cause = factor + (member * variables + chosen[member]) * rank;
  const Projection projection = project(target, cause, rank);
  for (int64_t k = threadIdx.x; k < rank; k += kThreads)
    target[k] = (target[k] - projection.slope * cause[k]) * projection.rescale;
  if (threadIdx.x == 0) out[item] = projection;
}

__global__ void deflate_rows(double* columns, float* rounded, int64_t items, int64_t variables,
                             int64_t rows, const bool* remaining, const int64_t* chosen,
                             const Projection* projections, double* out) {
  const Segment segment(items, rows);
  if (!remaining[segment.item]) return;
  const int64_t member = segment.item / variables, x = segment.item * rows;
  const double* cause = columns + (member * variables + chosen[member]) * rows;
  const Projection projection = projections[segment.item];
  ContrastSum<float> sum(1);
  for (int64_t t = segment.begin + threadIdx.x; t < segment.end; t += kThreads) {
    const double residual = (columns[x + t] - projection.slope * cause[t]) * projection.rescale;
    columns[x + t] = residual;
    sum.add(rounded[x + t] = static_cast<float>(residual));
  }
  double sums[2];
  sum.write(sums);
  write_block_sums(sums, out);
}

__device__ inline double contrast_slope(double u, Contrasts weights) {
  return weights.log_cosh * tanh(u) + weights.odd * (1 - u * u) * exp(-u * u / 2);
}

__global__ void column_gradient(const double* columns, int64_t variables, int64_t rows,
                                const Contrasts* weights, double* gradient) {
  const Segment segment(variables, rows);
  const int64_t x = segment.item * rows;
  for (int64_t t = segment.begin + threadIdx.x; t < segment.end; t += kThreads)
    gradient[x + t] = contrast_slope(columns[x + t], weights[segment.item]) / rows;
}

// Each variable gathers from all its pairs, so no two threads write to one place. `weights` and
// `projections` are (members, variables, variables).
__global__ void pair_gradient(const double* columns, int64_t items, int64_t variables, int64_t rows,
                              const Projection* projections, const Contrasts* weights,
                              double* gradient) {
  const Segment segment(items, rows);
  const int64_t item = segment.item, i = item % variables, first = item - i;
  for (int64_t t = segment.begin + threadIdx.x; t < segment.end; t += kThreads) {
    const double x = columns[item * rows + t];
    double sum = 0;
    for (int64_t j = 0; j < variables; ++j) {
      if (j == i) continue;
      const Projection p = projections[item * variables + j];
      const double y = columns[(first + j) * rows + t];
      const double own =
          contrast_slope((x - p.slope * y) * p.rescale, weights[item * variables + j]);
      const double other =
          contrast_slope((y - p.slope * x) * p.rescale, weights[(first + j) * variables + i]);
      sum += (own - p.slope * other) * p.rescale;
    }
    gradient[item * rows + t] = sum / rows;
  }
}

// The derivative of i's weighted contrasts on j with respect to their slope, for every i and j.
__global__ void slope_gradient(const double* columns, int64_t cells, int64_t variables,
                               int64_t rows, const Projection* projections,
                               const Contrasts* weights, double* out) {
  const Segment segment(cells, rows);
  const int64_t own = segment.item / variables,
                other = own - own % variables + segment.item % variables;
  const Projection p = projections[segment.item];
  double sum[1] = {0};
  for (int64_t t = segment.begin + threadIdx.x; t < segment.end && own != other; t += kThreads) {
    const double y = columns[other * rows + t];
    const double u = (columns[own * rows + t] - p.slope * y) * p.rescale;
    sum[0] += contrast_slope(u, weights[segment.item]) * p.rescale * (p.slope * p.rescale * u - y);
  }
  sum[0] /= rows;
  write_block_sums(sum, out);
}

}  // namespace torchlingam::cuda
