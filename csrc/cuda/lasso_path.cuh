// The lasso homotopy of csrc/cpu/lasso_path.cpp, with one block to a path.
//
// All threads take the same branches, on values that a reduction has given to all of them. Element
// i of a long vector always belongs to thread i % kThreads, so those need no barrier; short vectors
// are written by thread 0.
//
// Given a Gram matrix, the model's triangle comes from that, and no orthonormal basis is kept.
#pragma once

#include "../lasso_rules.h"
#include "block.cuh"
#include "launches.h"

namespace torchlingam::cuda {

class LassoPath {
 public:
  __device__ LassoPath(const LassoBatch& batch, int64_t index)
      : rank_(batch.rank),
        variables_(batch.variables),
        capacity_(batch.capacity),
        target_(batch.variables - batch.targets + index % batch.targets),
        weights_(batch.weights + index * batch.variables) {
    const int64_t offset = index / batch.targets * variables_ * rank_;
    factor_ = batch.factor + offset;
    crossed_ = batch.crossed + offset;
    has_gram_ = batch.has_gram;
    double* next =
        batch.workspace + blockIdx.x * lasso_workspace(variables_, rank_, capacity_, has_gram_);
    const auto take = [&](int64_t size) { return (next += size) - size; };
    const int64_t kept = has_gram_ ? 0 : rank_;
    basis_ = take(capacity_ * kept), triangle_ = take(capacity_ * capacity_);
    residual_ = take(kept), drift_ = take(kept), state_ = take(variables_);
    members_ = take(capacity_), pull_ = take(capacity_);
    fit_ = take(capacity_), along_ = take(capacity_), shrink_ = take(capacity_);

    double end = 0;
    int64_t unused = 0;
    for (int64_t j = threadIdx.x; j < target_; j += kThreads) {
      state_[j] = weights_[j] > 0 && weights_[j] < INFINITY ? kWaiting : kOut;
      if (weights_[j] < INFINITY) end = j + 1;
    }
    block_best(end, unused);
    predictors_ = static_cast<int64_t>(end);
    length_ = predictors_ < rank_ ? predictors_ : rank_;
    for (int64_t j = next_unpenalised(0); j < predictors_; j = next_unpenalised(j + 1)) enter(j, 0);
    solve_segment();
  }

  __device__ bool overflowed() const { return overflowed_; }
  __device__ int64_t target() const { return target_; }
  __device__ double knot() const { return knot_; }
  __device__ int64_t nonzero_at_knot() const { return size_ - (leaving_ >= 0 ? 1 : 0); }

  __device__ double excess_square_at_knot() const {
    if (!has_gram_)
      return block_dot(residual_, residual_, length_) +
             knot_ * knot_ * block_dot(drift_, drift_, length_);
    // From the factor: in the Gram matrix, a small residual's square would be lost by cancelling.
    double square[1] = {0};
    for (int64_t i = threadIdx.x; i < length_; i += kThreads) {
      double residual = factor_[target_ * rank_ + i];
      for (int64_t k = 0; k < size_; ++k)
        if (i <= member(k))
          residual -= (fit_[k] - knot_ * shrink_[k]) * factor_[member(k) * rank_ + i];
      square[0] += residual * residual;
    }
    block_sum(square);
    return square[0];
  }

  __device__ void write(double penalty, double* coefficients) const {
    for (int64_t j = threadIdx.x; j < predictors_; j += kThreads) coefficients[j] = 0;
    __syncthreads();
    for (int64_t k = threadIdx.x; k < size_; k += kThreads)
      if (k != leaving_ || penalty != knot_)
        coefficients[member(k)] = fit_[k] - penalty * shrink_[k];
    __syncthreads();
  }

  __device__ bool advance() {
    if (knot_ == 0 || overflowed_ || ++knots_ > kKnotsPerPredictor * predictors_) return false;
    if (leaving_ >= 0) {
      // Leaving is rare, so the members after it simply enter again.
      const int64_t last = size_;
      set(state_[member(leaving_)], kWaiting);
      size_ = leaving_;
      for (int64_t k = leaving_ + 1; k < last; ++k) enter(member(k), pull_[k]);
    } else {
      const double sign = state_[entering_];
      set(state_[entering_], kOut);
      enter(entering_, sign * weights_[entering_]);
    }
    solve_segment();
    return true;
  }

 private:
  // A waiting predictor's state is the sign with which it would enter.
  static constexpr double kOut = 0, kWaiting = 1;

  __device__ int64_t member(int64_t k) const { return static_cast<int64_t>(members_[k]); }

  __device__ static void set(double& place, double value) {
    __syncthreads();
    if (threadIdx.x == 0) place = value;
    __syncthreads();
  }

  // The first predictor from `start` on whose weight is zero, or else `predictors_`.
  __device__ int64_t next_unpenalised(int64_t start) const {
    int64_t first = predictors_;
    for (int64_t j = start + threadIdx.x; j < first; j += kThreads)
      if (weights_[j] == 0) first = j;
    double tie = 0;
    block_best(tie, first);
    return first;
  }

  // Takes the model's span out of x, twice, and leaves x's coordinates for thread 0.
  __device__ void project_out(double* x, double* coordinates) const {
    for (int pass = 0; pass < 2; ++pass) {
      for (int64_t k = 0; k < size_; ++k) {
        const double* direction = basis_ + k * rank_;
        const double along = block_dot(direction, x, length_);
        for (int64_t i = threadIdx.x; i < length_; i += kThreads) x[i] -= along * direction[i];
        if (threadIdx.x == 0) coordinates[k] = pass ? coordinates[k] + along : along;
      }
    }
  }

  __device__ void enter(int64_t j, double pull) {
    if (size_ == length_) return;
    if (size_ == capacity_) {
      overflowed_ = true;
      return;
    }
    double* column = triangle_ + size_ * capacity_;
    const double left = has_gram_ ? extend_triangle(j, column) : extend_basis(j, column);
    if (!(left > 0)) return;
    if (threadIdx.x == 0) column[size_] = left, members_[size_] = j, pull_[size_] = pull;
    ++size_;
    __syncthreads();
  }

  // Both write j's coordinates in the model, and return its length outside it, if it has any.
  __device__ double extend_basis(int64_t j, double* column) const {
    double* direction = basis_ + size_ * rank_;
    for (int64_t i = threadIdx.x; i < length_; i += kThreads) direction[i] = factor_[j * rank_ + i];
    const double full = sqrt(block_dot(direction, direction, length_));
    project_out(direction, column);
    const double left = sqrt(block_dot(direction, direction, length_));
    if (!(left > kRoundingShare * full)) return 0;
    for (int64_t i = threadIdx.x; i < length_; i += kThreads) direction[i] /= left;
    return left;
  }

  __device__ double extend_triangle(int64_t j, double* column) const {
    gram_coordinates(j, column);
    return sqrt(crossed_[j * variables_ + j] - block_dot(column, column, size_));
  }

  __device__ void gram_coordinates(int64_t j, double* coordinates) const {
    for (int64_t k = threadIdx.x; k < size_; k += kThreads)
      coordinates[k] = crossed_[j * variables_ + member(k)];
    __syncthreads();
    if (threadIdx.x == 0) forward_substitute(coordinates, coordinates);
    __syncthreads();
  }

  __device__ void forward_substitute(const double* right, double* x) const {
    for (int64_t k = 0; k < size_; ++k) {
      double rest = right[k];
      for (int64_t i = 0; i < k; ++i) rest -= triangle_[k * capacity_ + i] * x[i];
      x[k] = rest / triangle_[k * capacity_ + k];
    }
  }

  __device__ void back_substitute(double* x) const {
    for (int64_t k = size_ - 1; k >= 0; --k) {
      x[k] /= triangle_[k * capacity_ + k];
      for (int64_t i = 0; i < k; ++i) x[i] -= x[k] * triangle_[k * capacity_ + i];
    }
  }

  __device__ void solve_segment() {
    if (has_gram_) {
      gram_coordinates(target_, fit_);
    } else {
      for (int64_t i = threadIdx.x; i < length_; i += kThreads)
        residual_[i] = factor_[target_ * rank_ + i];
      project_out(residual_, fit_);
    }
    if (threadIdx.x == 0) {
      forward_substitute(pull_, along_);
      for (int64_t k = 0; k < size_; ++k) shrink_[k] = along_[k];
      back_substitute(fit_);
      back_substitute(shrink_);
    }
    __syncthreads();
    for (int64_t i = threadIdx.x; i < length_ && !has_gram_; i += kThreads) {
      double drift = 0;
      for (int64_t k = 0; k < size_; ++k) drift += along_[k] * basis_[k * rank_ + i];
      drift_[i] = drift;
    }
    __syncthreads();
    find_knot();
  }

  // Members are numbered before predictors, so that leaving wins a tie.
  __device__ void find_knot() {
    double best = 0;
    int64_t event = -1;
    for (int64_t k = threadIdx.x; k < size_; k += kThreads) {
      const double penalty = leaving_penalty(pull_[k], fit_[k], shrink_[k]);
      if (penalty > best) best = penalty, event = k;
    }
    for (int64_t j = threadIdx.x; j < predictors_ && size_ < length_; j += kThreads) {
      if (state_[j] == kOut) continue;
      double with_residual = has_gram_ ? crossed_[target_ * variables_ + j] : 0, with_drift = 0;
      if (has_gram_) {
        for (int64_t k = 0; k < size_; ++k) {
          const double product = crossed_[member(k) * variables_ + j];
          with_residual -= product * fit_[k], with_drift += product * shrink_[k];
        }
      } else {
        for (int64_t k = 0; k <= j && k < length_; ++k) {
          const double product = crossed_[k * variables_ + j];
          with_residual += product * residual_[k], with_drift += product * drift_[k];
        }
      }
      state_[j] = with_residual < 0 ? -kWaiting : kWaiting;
      const double penalty = entering_penalty(weights_[j], with_residual, with_drift);
      if (penalty > best) best = penalty, event = size_ + j;
    }
    block_best(best, event);
    knot_ = best < knot_ ? best : knot_;
    leaving_ = event < size_ ? event : -1;
    entering_ = event - size_;
  }

  int64_t rank_, variables_, capacity_, target_, predictors_, length_;
  int64_t size_ = 0, knots_ = 0, leaving_ = -1, entering_ = -1;
  bool has_gram_, overflowed_ = false;
  double knot_ = INFINITY;
  const double *weights_, *factor_, *crossed_;
  double *basis_, *triangle_, *residual_, *drift_, *state_;
  double *members_, *pull_, *fit_, *along_, *shrink_;
};

// With `count` zero, `settings` holds each path's edge cost and the best knot is written. Otherwise
// it holds `count` falling penalties a path. A path stays `pending` if the model outgrew its room.
__global__ void lasso_paths(LassoBatch batch, const double* settings, int64_t count, bool* pending,
                            double* coefficients) {
  for (int64_t index = blockIdx.x; index < batch.members * batch.targets; index += gridDim.x) {
    if (!pending[index]) continue;
    LassoPath path(batch, index);
    for (int64_t k = index * count; k < (index + 1) * count; ++k) {
      while (path.knot() > settings[k] && path.advance()) continue;
      path.write(fmax(settings[k], path.knot()), coefficients + k * batch.variables);
    }
    for (double best = INFINITY; count == 0;) {
      const double size_cost = settings[index] * path.nonzero_at_knot();
      if (size_cost >= best) break;
      const double criterion = path.excess_square_at_knot() + size_cost;
      if (criterion < best) {
        best = criterion;
        path.write(path.knot(), coefficients + index * batch.variables);
      }
      if (out_of_patience(path.target(), criterion - best, settings[index]) || !path.advance())
        break;
    }
    __syncthreads();
    if (threadIdx.x == 0) pending[index] = path.overflowed();
  }
}

}  // namespace torchlingam::cuda
