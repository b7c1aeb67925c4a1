// Residual, both contrasts and their sums in one pass over rows.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

// Past this both exponentials are lost to rounding, so one limit on |v| serves the two.
template <class Real>
constexpr Real kFlatMagnitude = sizeof(Real) == sizeof(float) ? 32 : 64;

// A factor as the sum of two numbers. Rounded to one float it would bias every row the same way.
template <class Real>
class Scale {
 public:
  explicit Scale(double factor) : high_(Real(factor)), low_(Real(factor - high_)) {}

  TORCHLINGAM_INLINE Vector<Real> operator()(Vector<Real> x) const {
    if constexpr (sizeof(Real) == sizeof(double))
      return x * high_;
    else
      return multiply_add(x, broadcast(high_), x * low_);
  }

 private:
  Real high_, low_;
};

// A lane's product of factors up to 2 stays finite in float, and its sums stay accurate.
constexpr int kVectorsPerBlock = 64;

// log cosh u = |u| + log(1 + exp(-2|u|)) - log 2. The factors are multiplied up and their exponent
// set aside after each block, so a whole call takes one logarithm.
template <class Real>
class ContrastSum {
 public:
  TORCHLINGAM_INLINE void add(Vector<Real> v) {
    const Vector<Real> negative = negative_magnitude<Real>(v);
    block_magnitude_ -= negative + Real(kTypicalMagnitude);
    const Vector<Real> clamped = at_least<Real>(-kFlatMagnitude<Real>, negative);
    product_ += product_ * exp2_negative<Real>(clamped);
    block_odd_ += v * exp2_negative<Real>(clamped * Real(-kLn2 / 8) * clamped);
  }

  TORCHLINGAM_INLINE void end_block() {
    using F = Format<Real>;
    const Bits<Real> exponent = ((Bits<Real>)product_ >> F::kMantissaBits) - F::kBias;
    exponent_ += exponent;
    product_ = (Vector<Real>)((Bits<Real>)product_ - (exponent << F::kMantissaBits));
    magnitude_ += sum_lanes<Real>(block_magnitude_);
    odd_ += sum_lanes<Real>(block_odd_);
    block_magnitude_ = block_odd_ = Vector<Real>{};
  }

  // The zeros that pad the last vector add nothing once their own log 2 is taken off.
  TORCHLINGAM_INLINE Contrasts total(int64_t rows) const {
    const int64_t padded = (rows + kLanes<Real> - 1) / kLanes<Real> * kLanes<Real>;
    int64_t doublings = -padded;
    double mantissa = 1;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      doublings += exponent_[lane];
      mantissa *= product_[lane];
    }
    const double magnitude = (magnitude_ + padded * kTypicalMagnitude) / kInputScale;
    return {magnitude + doublings * kLn2 + __builtin_log(mantissa), odd_ / kInputScale};
  }

 private:
  Vector<Real> product_ = broadcast(Real(1));
  Vector<Real> block_magnitude_{}, block_odd_{};
  Bits<Real> exponent_{};
  double magnitude_ = 0, odd_ = 0;
};

template <class Real, class Block>
TORCHLINGAM_INLINE void for_each_block(int64_t rows, Block block) {
  constexpr int64_t kBlock = kVectorsPerBlock * kLanes<Real>;
  for (int64_t begin = 0; begin < rows; begin += kBlock)
    block(begin, begin + kBlock < rows ? begin + kBlock : rows);
}

template <class Real>
TORCHLINGAM_INLINE void add_block(ContrastSum<Real>& sum, const Real* x, int64_t begin,
                                  int64_t end) {
  const Scale<Real> scale(kInputScale);
  for_each_vector<Real>(begin, end,
                        [&](int64_t at, int64_t count) { sum.add(scale(load(x + at, count))); });
  sum.end_block();
}

template <class Real>
__attribute__((flatten)) void column(const Real* x, int64_t rows, Contrasts* out) {
  ContrastSum<Real> sum;
  for_each_block<Real>(rows, [&](int64_t begin, int64_t end) { add_block(sum, x, begin, end); });
  *out = sum.total(rows);
}

template <class Real>
__attribute__((flatten)) void pair(const Real* x, const Real* y, int64_t rows,
                                   Projection projection, Contrasts* out) {
  const Real slope = Real(projection.slope);
  const Scale<Real> scale(projection.rescale * kInputScale);
  ContrastSum<Real> x_on_y, y_on_x;
  for_each_block<Real>(rows, [&](int64_t begin, int64_t end) {
    // In one loop, the chain from a load to its sums is too long for the processor to overlap.
    Vector<Real> x_residuals[kVectorsPerBlock], y_residuals[kVectorsPerBlock];
    int vectors = 0;
    for_each_vector<Real>(begin, end, [&](int64_t at, int64_t count) {
      const Vector<Real> xs = load(x + at, count), ys = load(y + at, count);
      x_residuals[vectors] = scale(xs - slope * ys);
      y_residuals[vectors++] = scale(ys - slope * xs);
    });
    for (int i = 0; i < vectors; ++i) x_on_y.add(x_residuals[i]);
    x_on_y.end_block();
    for (int i = 0; i < vectors; ++i) y_on_x.add(y_residuals[i]);
    y_on_x.end_block();
  });
  out[0] = x_on_y.total(rows);
  out[1] = y_on_x.total(rows);
}

__attribute__((flatten)) void deflate(double* __restrict x, float* __restrict columns32,
                                      const double* __restrict y, int64_t rows,
                                      Projection projection, Contrasts* out) {
  ContrastSum<float> sum;
  for_each_block<float>(rows, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      x[row] = (x[row] - projection.slope * y[row]) * projection.rescale;
      columns32[row] = static_cast<float>(x[row]);
    }
    add_block<float>(sum, columns32, begin, end);
  });
  *out = sum.total(rows);
}

// weights.log_cosh * tanh u + weights.odd * (1 - u^2) exp(-u^2 / 2)
TORCHLINGAM_INLINE Vector<double> contrast_slope(Vector<double> u, Contrasts weights) {
  const Vector<double> clamped =
      at_least<double>(-kFlatMagnitude<double>, negative_magnitude<double>(u * kInputScale));
  const Vector<double> decay = exp2_negative<double>(clamped);
  const Vector<double> bell = exp2_negative<double>(clamped * (-kLn2 / 8) * clamped);
  const Vector<double> tanh = (u < 0 ? decay - 1 : 1 - decay) / (1 + decay);
  return weights.log_cosh * tanh + weights.odd * (1 - u * u) * bell;
}

__attribute__((flatten)) void column_backward(const double* x, int64_t rows, Contrasts weights,
                                              double* gradient) {
  for_each_vector<double>(0, rows, [&](int64_t at, int64_t count) {
    store(gradient + at, contrast_slope(load(x + at, count), weights), count);
  });
}

__attribute__((flatten)) double pair_backward(const double* x, const double* y, int64_t rows,
                                              Projection projection, const Contrasts* weights,
                                              double* x_gradient, double* y_gradient) {
  const double slope = projection.slope, rescale = projection.rescale;
  const double bend = slope * rescale;
  Vector<double> by_slope{};
  for_each_vector<double>(0, rows, [&](int64_t at, int64_t n) {
    const Vector<double> xs = load(x + at, n), ys = load(y + at, n);
    const Vector<double> u = (xs - slope * ys) * rescale, v = (ys - slope * xs) * rescale;
    const Vector<double> by_u = contrast_slope(u, weights[0]) * rescale;
    const Vector<double> by_v = contrast_slope(v, weights[1]) * rescale;
    store(x_gradient + at, load(x_gradient + at, n) + by_u - slope * by_v, n);
    store(y_gradient + at, load(y_gradient + at, n) + by_v - slope * by_u, n);
    by_slope += by_u * (bend * u - ys) + by_v * (bend * v - xs);
  });
  return sum_lanes<double>(by_slope);
}

}  // namespace

extern const EntropyKernels entropy_kernels{column<float>, column<double>, pair<float>,
                                            pair<double>,  deflate,        column_backward,
                                            pair_backward};

}  // namespace torchlingam::TORCHLINGAM_ISA
