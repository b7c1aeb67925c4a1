#include "smoothed_fits.h"

#include <cmath>
#include <vector>

#include "kernels.h"

namespace torchlingam {
namespace {

constexpr int kSteps = 5;
constexpr double kRidge = 1e-10, kLeastVariance = 1e-14;

using Doubles = std::vector<double>;

// The inverse of the Cholesky factor of a (size, size) matrix with another `diagonal`, row by row.
void inverse_root(const double* matrix, const Doubles& diagonal, Doubles& root) {
  const int64_t size = diagonal.size();
  const auto combine = kernels().score->combine;
  thread_local Doubles upper;
  upper.resize(size * size), root.assign(size * size, 0);
  Doubles shares(size + 1);
  std::vector<const double*> earlier(size + 1);
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t k = 0; k < i; ++k) earlier[k] = &upper[k * size + i], shares[k] = -*earlier[k];
    earlier[i] = matrix + i * size + i, shares[i] = 1;
    double *factor = &upper[i * size + i], *inverse = &root[i * size];
    combine(factor, earlier.data(), shares.data(), i + 1, size - i);
    const double rescale = 1 / std::sqrt(std::max(*factor - *earlier[i] + diagonal[i], kRidge / 2));
    for (int64_t j = 0; j < size - i; ++j) factor[j] *= rescale;
    // An earlier row of the inverse is zero past its own place.
    constexpr int64_t kBlock = 32;
    for (int64_t first = 0; first < i; first += kBlock) {
      for (int64_t k = first; k < i; ++k) earlier[k] = &root[k * size + first];
      combine(inverse + first, &earlier[first], &shares[first], i - first,
              std::min(kBlock, i - first));
    }
    inverse[i] = 1;
    for (int64_t j = 0; j <= i; ++j) inverse[j] *= rescale;
  }
}

double smoothed_fit(const double* gram, const double* projections, const double* roughness,
                    const bool* used, int64_t terms, int64_t width, int64_t rows, double* weights) {
  const VectorKernels& vector = *kernels().vector;
  const int64_t size = terms * width;
  Doubles smoothing(terms), diagonal(size), inverse_diagonal(size), freedom(terms), bending(terms);
  for (int64_t term = 0; term < terms; ++term) smoothing[term] = 0.3 / roughness[term * width + 3];
  thread_local Doubles root;
  double variance = 1;
  for (int step = 0; step < kSteps; ++step) {
    const auto penalty = [&](int64_t i) { return smoothing[i / width] * roughness[i]; };
    for (int64_t i = 0; i < size; ++i)
      diagonal[i] = gram[i * size + i] + kRidge + !used[i] + penalty(i);
    inverse_root(gram, diagonal, root);
    std::fill_n(weights, size, 0), std::fill(inverse_diagonal.begin(), inverse_diagonal.end(), 0);
    for (int64_t i = 0; i < size; ++i) {
      const double* row = &root[i * size];
      vector.add_scaled(weights, row, vector.dot(row, projections, i + 1), i + 1);
      for (int64_t j = 0; j <= i; ++j) inverse_diagonal[j] += row[j] * row[j];
    }
    double explained = 0, spent = 0;
    freedom.assign(terms, 0), bending.assign(terms, 0);
    for (int64_t i = 0; i < size; ++i) {
      const double own = (1 - penalty(i) * inverse_diagonal[i]) * used[i];
      explained += weights[i] * (projections[i] + penalty(i) * weights[i]), spent += own;
      freedom[i / width] += own * (i % width > 0);
      bending[i / width] += roughness[i] * weights[i] * weights[i];
    }
    variance = std::max(1 - explained, kLeastVariance);
    for (int64_t term = 0; term < terms; ++term) {
      const double ratio =
          variance / std::max(rows - 1 - spent, 1.0) * freedom[term] / bending[term];
      if (ratio > 0) smoothing[term] = std::min(ratio, 1e6 * smoothing[term]);
    }
  }
  return variance;
}

}  // namespace

void smoothed_fits(const Team& team, const double* grams, const double* projections,
                   const double* roughness, const bool* used, int64_t fits, int64_t terms,
                   int64_t width, int64_t rows, double* weights, double* variances) {
  const int64_t size = terms * width;
  team.for_each(fits, size * size * size, [&](int64_t fit) {
    const int64_t first = fit * size;
    variances[fit] = smoothed_fit(grams + first * size, projections + first, roughness + first,
                                  used + first, terms, width, rows, weights + first);
  });
}

}  // namespace torchlingam
