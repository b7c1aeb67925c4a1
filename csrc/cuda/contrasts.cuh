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

// What a thread asks of a column before it uses any. Less leaves the memory bus idle.
inline constexpr int kBytesInFlight = 32;

// Or the rare float64 path would take registers from the common one, and halve its threads.
inline constexpr int kPairBlocksAtOnce = 8;

struct Segment {
  int64_t item, begin, end;

  __device__ Segment(int64_t task, int64_t items, int64_t rows)
      : item(task % items), begin(task / items * kSegmentRows) {
    end = begin + kSegmentRows < rows ? begin + kSegmentRows : rows;
  }
  __device__ Segment(int64_t items, int64_t rows) : Segment(blockIdx.x, items, rows) {}

  // Calls use(t, x[t], y[t]) for this thread's rows, in order.
  template <class Real, class Use>
  __device__ void for_rows(const Real* x, const Real* y, Use use) const {
    constexpr int kLoads = kBytesInFlight / sizeof(Real);
    int64_t t = begin + threadIdx.x;
    for (; t + (kLoads - 1) * kThreads < end; t += kLoads * kThreads) {
      Real xs[kLoads], ys[kLoads];
#pragma unroll
      for (int k = 0; k < kLoads; ++k) xs[k] = x[t + k * kThreads], ys[k] = y[t + k * kThreads];
#pragma unroll
      for (int k = 0; k < kLoads; ++k) use(t + k * kThreads, xs[k], ys[k]);
    }
    for (; t < end; t += kThreads) use(t, x[t], y[t]);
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
  const Real* x = columns + segment.item * rows;
  segment.for_rows(x, x, [&](int64_t, Real value, Real) { sum.add(value); });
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
  segment.for_rows(x, y, [&](int64_t, Real first, Real second) {
    x_on_y.add(first - slope * second);
    y_on_x.add(second - slope * first);
  });
  x_on_y.write(sums);
  y_on_x.write(sums + 2);
}

// `x` and `y` are the columns' offsets. Reads `columns32`, if it is given and accurate enough.
__device__ inline void add_pair(const double* columns, const float* columns32, int64_t x, int64_t y,
                                const Segment& segment, Projection projection, double* sums) {
  if (columns32 && float_suffices(projection))
    add_pair(columns32 + x, columns32 + y, segment, projection, sums);
  else
    add_pair(columns + x, columns + y, segment, projection, sums);
}

__global__ void __launch_bounds__(kThreads, kPairBlocksAtOnce)
    pair_sums(const double* columns, const float* columns32, int64_t rows, const int64_t* pairs,
              const Projection* projections, int64_t count, double* out) {
  const Segment segment(count, rows);
  const Projection projection = projections[segment.item];
  double sums[4] = {NAN, NAN, NAN, NAN};
  if (projection.slope == projection.slope) {
    const int64_t x = pairs[2 * segment.item] * rows, y = pairs[2 * segment.item + 1] * rows;
    add_pair(columns, columns32, x, y, segment, projection, sums);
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

__global__ void deflate_rows(double* columns, float* columns32, int64_t items, int64_t variables,
                             int64_t rows, const bool* remaining, const int64_t* chosen,
                             const Projection* projections, double* out) {
  const Segment segment(items, rows);
  if (!remaining[segment.item]) return;
  const int64_t member = segment.item / variables, x = segment.item * rows;
  const double* cause = columns + (member * variables + chosen[member]) * rows;
  const Projection projection = projections[segment.item];
  ContrastSum<float> sum(1);
  segment.for_rows<double>(columns + x, cause, [&](int64_t t, double target, double by) {
    const double residual = (target - projection.slope * by) * projection.rescale;
    columns[x + t] = residual;
    sum.add(columns32[x + t] = static_cast<float>(residual));
  });
  double sums[2];
  sum.write(sums);
  write_block_sums(sums, out);
}

__global__ void renew_entropies(const Contrasts* sums, int64_t segments, int64_t rows,
                                const bool* remaining, double* entropies) {
  if (!remaining[blockIdx.x]) return;
  double total[2] = {};
  for (int64_t segment = threadIdx.x; segment < segments; segment += kThreads) {
    const Contrasts part = sums[segment * gridDim.x + blockIdx.x];
    total[0] += part.log_cosh, total[1] += part.odd;
  }
  block_sum(total);
  if (threadIdx.x == 0) entropies[blockIdx.x] = entropy_from({total[0] / rows, total[1] / rows});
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
      const double direct =
          contrast_slope((x - p.slope * y) * p.rescale, weights[item * variables + j]);
      const double other =
          contrast_slope((y - p.slope * x) * p.rescale, weights[(first + j) * variables + i]);
      sum += (direct - p.slope * other) * p.rescale;
    }
    gradient[item * rows + t] = sum / rows;
  }
}

// The derivative of i's weighted contrasts on j with respect to their slope, for every i and j.
__global__ void slope_gradient(const double* columns, int64_t cells, int64_t variables,
                               int64_t rows, const Projection* projections,
                               const Contrasts* weights, double* out) {
  const Segment segment(cells, rows);
  const int64_t item = segment.item / variables,
                other = item - item % variables + segment.item % variables;
  const Projection p = projections[segment.item];
  double sum[1] = {0};
  for (int64_t t = segment.begin + threadIdx.x; t < segment.end && item != other; t += kThreads) {
    const double y = columns[other * rows + t];
    const double u = (columns[item * rows + t] - p.slope * y) * p.rescale;
    sum[0] += contrast_slope(u, weights[segment.item]) * p.rescale * (p.slope * p.rescale * u - y);
  }
  sum[0] /= rows;
  write_block_sums(sum, out);
}

}  // namespace torchlingam::cuda
