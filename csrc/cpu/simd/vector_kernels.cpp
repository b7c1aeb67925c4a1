// Level-one linear algebra for the solvers' inner loops.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

using Doubles = Vector<double>;
constexpr int kWidth = kLanes<double>;

// Four running sums hide the latency of the addition.
template <class Term>
TORCHLINGAM_INLINE double sum_terms(int64_t size, Term term) {
  Doubles sums[4] = {};
  int64_t at = 0;
  for (; at + 4 * kWidth <= size; at += 4 * kWidth)
    for (int k = 0; k < 4; ++k) sums[k] += term(at + k * kWidth, kWidth);
  for_each_vector<double>(at, size, [&](int64_t i, int64_t count) { sums[0] += term(i, count); });
  return sum_lanes<double>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

__attribute__((flatten)) double dot(const double* x, const double* y, int64_t size) {
  return sum_terms(
      size, [&](int64_t at, int64_t count) { return load(x + at, count) * load(y + at, count); });
}

__attribute__((flatten)) void dot_two(const double* x, const double* first, const double* second,
                                      int64_t size, double* out) {
  Doubles with_first{}, with_second{};
  for_each_vector<double>(0, size, [&](int64_t at, int64_t count) {
    const Doubles xs = load(x + at, count);
    with_first += xs * load(first + at, count);
    with_second += xs * load(second + at, count);
  });
  out[0] = sum_lanes<double>(with_first);
  out[1] = sum_lanes<double>(with_second);
}

__attribute__((flatten)) double residual_square(const double* x, const double* y, double slope,
                                                int64_t size) {
  return sum_terms(size, [&](int64_t at, int64_t count) {
    const Doubles residual = load(x + at, count) - slope * load(y + at, count);
    return residual * residual;
  });
}

void add_scaled(double* __restrict y, const double* __restrict x, double factor, int64_t size) {
  for (int64_t i = 0; i < size; ++i) y[i] += factor * x[i];
}

}  // namespace

extern const VectorKernels vector_kernels{dot, dot_two, residual_square, add_scaled};

}  // namespace torchlingam::TORCHLINGAM_ISA
