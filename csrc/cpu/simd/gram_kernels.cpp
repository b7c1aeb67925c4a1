// Rows of a Gaussian Gram matrix, made a tile at a time and used at once.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

// Entries are kept above 2^-60, so that products of them stay clear of slow subnormal numbers.
constexpr double kLeastExponent = -60;

template <class Real>
TORCHLINGAM_INLINE void gram_row(const Points<Real>& points, int64_t row, int64_t begin,
                                 int64_t count, Real* __restrict out) {
  for (int64_t t = 0; t < count; ++t) out[t] = 0;
  for (int64_t column = 0; column < points.columns; ++column) {
    const Real* __restrict values = points.values + column * points.rows;
    const Real centre = values[row];
    for (int64_t t = 0; t < count; ++t)
      out[t] += (values[begin + t] - centre) * (values[begin + t] - centre);
  }
  const Vector<Real> least = broadcast(Real(kLeastExponent));
  for_each_vector<Real>(0, count, [&](int64_t at, int64_t lanes) {
    const Vector<Real> exponent = load(out + at, lanes) * Real(-0.5 / kLn2);
    store(out + at, exp2_negative<Real>(least > exponent ? least : exponent), lanes);
  });
}

__attribute__((flatten)) void tile_sums(const Points<double>& x, const Points<double>& y,
                                        int64_t row, int64_t begin, int64_t count, double* x_sums,
                                        double* y_sums, double* products) {
  alignas(64) double k_row[kGramTile], l_row[kGramTile];
  gram_row(x, row, begin, count, k_row);
  gram_row(y, row, begin, count, l_row);
  Vector<double> k_sum{}, l_sum{}, kl{}, kk{}, ll{};
  for_each_vector<double>(0, count, [&](int64_t at, int64_t lanes) {
    const Vector<double> k = load(k_row + at, lanes), l = load(l_row + at, lanes);
    store(x_sums + begin + at, load(x_sums + begin + at, lanes) + k, lanes);
    store(y_sums + begin + at, load(y_sums + begin + at, lanes) + l, lanes);
    k_sum += k, l_sum += l, kl += k * l, kk += k * k, ll += l * l;
  });
  x_sums[row] += sum_lanes<double>(k_sum);
  y_sums[row] += sum_lanes<double>(l_sum);
  products[0] += sum_lanes<double>(kl);
  products[1] += sum_lanes<double>(kk);
  products[2] += sum_lanes<double>(ll);
}

__attribute__((flatten)) void tile_gradient(const Points<double>& x, const Points<double>& y,
                                            const double* offsets, int64_t row, int64_t begin,
                                            int64_t count, double* gradient) {
  alignas(64) double weights[kGramTile], l_row[kGramTile];
  gram_row(x, row, begin, count, weights);
  gram_row(y, row, begin, count, l_row);
  for (int64_t t = 0; t < count; ++t) weights[t] *= l_row[t] - offsets[row] - offsets[begin + t];
  for (int64_t column = 0; column < x.columns; ++column) {
    const double* values = x.values + column * x.rows;
    Vector<double> pull{};
    for_each_vector<double>(0, count, [&](int64_t at, int64_t lanes) {
      pull += load(weights + at, lanes) * (load(values + begin + at, lanes) - values[row]);
    });
    gradient[column * x.rows + row] += sum_lanes<double>(pull);
  }
}

template <class Real>
__attribute__((flatten)) Real tile_factor(const FactorStep<Real>& step, int64_t begin,
                                          int64_t count) {
  const int64_t rows = step.points.rows;
  alignas(64) Real column[kGramTile];
  gram_row(step.points, step.pivot, begin, count, column);
  int64_t k = 0;
  for (; k + 4 <= step.rank; k += 4) {
    const Real* __restrict f = step.factor + k * rows + begin;
    const Real* a = step.at_pivot + k;
    for (int64_t t = 0; t < count; ++t)
      column[t] -=
          a[0] * f[t] + a[1] * f[rows + t] + a[2] * f[2 * rows + t] + a[3] * f[3 * rows + t];
  }
  for (; k < step.rank; ++k) {
    const Real* __restrict f = step.factor + k * rows + begin;
    for (int64_t t = 0; t < count; ++t) column[t] -= step.at_pivot[k] * f[t];
  }
  Vector<Real> largest{};
  for_each_vector<Real>(0, count, [&](int64_t at, int64_t lanes) {
    const Vector<Real> entry = load(column + at, lanes) * step.scale;
    const Vector<Real> left = load(step.diagonal + begin + at, lanes) - entry * entry;
    store(step.factor + step.rank * rows + begin + at, entry, lanes);
    store(step.diagonal + begin + at, left, lanes);
    largest = left > largest ? left : largest;
  });
  Real result = 0;
  for (int lane = 0; lane < kLanes<Real>; ++lane)
    result = largest[lane] > result ? largest[lane] : result;
  return result;
}

}  // namespace

extern const GramKernels gram_kernels{tile_sums, tile_gradient, tile_factor<float>,
                                      tile_factor<double>};

}  // namespace torchlingam::TORCHLINGAM_ISA
