// Hyvarinen's (1998) maximum-entropy approximation, for a zero-mean, unit-variance sample.
#pragma once

#include "portable.h"

namespace torchlingam {

inline constexpr double kLn2 = 0.6931471805599453;
inline constexpr double kGaussianEntropy = 1.4189385332046727;  // (1 + ln 2 pi) / 2
inline constexpr double kLogCoshWeight = 79.047;
inline constexpr double kGaussianLogCosh = 0.37457;
inline constexpr double kOddWeight = 7.4129;

// Kernels scale their input to v = 2 u / ln 2, so that exp(-2|u|) is 2^-|v|.
inline constexpr double kInputScale = 2 / kLn2;

// Sums of |v| are taken about this value; a small running sum loses less to rounding.
inline constexpr double kTypicalMagnitude = 2.25;

// Below this share of unexplained variance, forming a residual in float loses too many digits.
inline constexpr double kFloatResidualShare = 1e-2;

// Sums or means over rows of log cosh u and of u exp(-u^2 / 2).
struct Contrasts {
  double log_cosh;
  double odd;
};

// The standardised residual of x on y is (x - slope * y) * rescale.
struct Projection {
  double slope;
  double rescale;
};

TORCHLINGAM_SCALAR double entropy_from(const Contrasts& means) {
  const double even = means.log_cosh - kGaussianLogCosh;
  return kGaussianEntropy - kLogCoshWeight * even * even - kOddWeight * means.odd * means.odd;
}

TORCHLINGAM_SCALAR double reciprocal_root(double square) {
  return square > 0 ? 1 / sqrt(square) : 0;
}

TORCHLINGAM_SCALAR bool float_suffices(const Projection& projection) {
  return projection.rescale * projection.rescale * kFloatResidualShare <= 1;
}

}  // namespace torchlingam
