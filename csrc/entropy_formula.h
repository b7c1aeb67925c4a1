// Hyvarinen's (1998) maximum-entropy approximation, for a zero-mean, unit-variance sample.
#pragma once

namespace torchlingam {

inline constexpr double kGaussianEntropy = 1.4189385332046727;  // (1 + ln 2 pi) / 2
inline constexpr double kLogCoshWeight = 79.047;
inline constexpr double kGaussianLogCosh = 0.37457;
inline constexpr double kOddWeight = 7.4129;

// Sums or means over rows of log cosh u and of u exp(-u^2 / 2).
struct Contrasts {
  double log_cosh;
  double odd;
};

static inline double entropy_from(const Contrasts& means) {
  const double even = means.log_cosh - kGaussianLogCosh;
  return kGaussianEntropy - kLogCoshWeight * even * even - kOddWeight * means.odd * means.odd;
}

}  // namespace torchlingam
