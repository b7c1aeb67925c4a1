#include "residual_features.h"

#include <cmath>
#include <vector>

#include "gram_factor.h"
#include "products.h"
#include "scratch.h"
#include "search/matrix.h"

namespace torchlingam {
namespace {

constexpr double kReach = 8, kLeastWidth = 0.3, kHarmless = 0.5;

using Doubles = std::vector<double>;

double median_bandwidth(const double* quantiles, int64_t count) {
  Doubles gaps;
  for (int64_t i = 0; i < count; ++i)
    for (int64_t j = 0; j < i; ++j)
      if (quantiles[i] > quantiles[j]) gaps.push_back(quantiles[i] - quantiles[j]);
  if (gaps.empty()) return 1;
  const auto middle = gaps.begin() + (gaps.size() - 1) / 2;
  std::nth_element(gaps.begin(), middle, gaps.end());
  return *middle / std::sqrt(2.0);
}

// Returns the width that they are in.
double find_points(const double* residual, int64_t rows, const double* quantiles, int64_t count,
                   float* points) {
  const double median = quantiles[(count - 1) / 2] / 2 + quantiles[count / 2] / 2;
  double size = 0;
  for (int64_t row = 0; row < rows; ++row) size += std::abs(residual[row] - median);
  const double least = kLeastWidth * (1 + median * median) / std::max(size / rows, 1e-300);
  const double width = std::max(median_bandwidth(quantiles, count), least);
  for (int64_t row = 0; row < rows; ++row)
    points[row] =
        kReach * (1 - 2 / (1 + std::exp(2 * (residual[row] - median) / (kReach * width))));
  return width;
}

Doubles mean_slopes(const std::vector<double*>& features, const std::vector<float>& points,
                    const std::vector<int64_t>& pivots, double width) {
  const int64_t rank = features.size(), rows = points.size();
  Doubles rates(rows), moved(rows), slopes(rank);
  for (int64_t row = 0; row < rows; ++row) {
    rates[row] = (1 - points[row] * points[row] / (kReach * kReach)) / (width * rows);
    moved[row] = rates[row] * points[row];
  }
  Matrix lower(rank, rank), means(rank, 2);
  for (int64_t i = 0; i < rank; ++i) {
    kernels().vector->dot_two(features[i], rates.data(), moved.data(), rows, means[i]);
    for (int64_t k = 0; k <= i; ++k) {
      lower[i][k] = features[k][pivots[i]];
      slopes[i] += points[pivots[i]] * lower[i][k] * means[k][0];
    }
  }
  lower.solve(slopes.data());
  for (int64_t i = 0; i < rank; ++i) slopes[i] -= means[i][1];
  return slopes;
}

// It centres them too.
void desensitise(const std::vector<double*>& features, Doubles sensitivity, const double* residual,
                 int64_t rows) {
  const VectorKernels& vector = *kernels().vector;
  const ScoreKernels& score = *kernels().score;
  const int64_t rank = features.size();
  double variance = 0;
  for (int64_t k = 0; k < rank; ++k) {
    const MeanAndVariance own = score.moments(features[k], rows);
    for (int64_t row = 0; row < rows; ++row) features[k][row] -= own.mean;
    variance += own.variance;
    sensitivity[k] -= vector.dot(features[k], residual, rows) / rows;
  }
  const double square = std::max(short_dot(sensitivity.data(), sensitivity.data(), rank), 1e-30);
  const double kept = kHarmless * kHarmless * variance / square;
  if (kept >= 1) return;
  Doubles along(rows);
  score.combine(along.data(), features.data(), sensitivity.data(), rank, rows);
  for (int64_t k = 0; k < rank; ++k)
    vector.add_scaled(features[k], along.data(), sensitivity[k] * (kept - 1) / square, rows);
}

}  // namespace

void residual_features(const Team& team, const double* residuals, const double* quantiles,
                       int64_t members, int64_t rows, int64_t count, int64_t max_rank,
                       double tolerance, float* factors, int64_t* ranks, double* covariances,
                       double* summaries) {
  team.for_each(members, rows * max_rank, [&](int64_t member) {
    const double* residual = residuals + member * rows;
    float* factor = factors + member * max_rank * rows;
    std::vector<float> points(rows);
    const double width =
        find_points(residual, rows, quantiles + member * count, count, points.data());
    std::vector<int64_t> pivots(max_rank);
    double remainder;
    const int64_t rank = ranks[member] =
        gram_factor<float>({points.data(), 1, rows}, max_rank, tolerance, factor, &remainder,
                           team.alone(), pivots.data());

    const Scratch<double, struct Features> storage(rank * rows);
    double* values = storage.data();
    std::copy_n(factor, rank * rows, values);
    std::vector<double*> features;
    for (int64_t k = 0; k < rank; ++k) features.push_back(values + k * rows);
    desensitise(features, mean_slopes(features, points, pivots, width), residual, rows);
    std::copy_n(values, rank * rows, factor);

    Matrix gram(rank, rank);
    add_products(team.alone(), values, rank, rows, rows, gram[0]);
    double *covariance = covariances + member * max_rank * max_rank, *sums = summaries + 5 * member;
    std::fill_n(covariance, max_rank * max_rank, 0), std::fill_n(sums, 5, 0);
    Doubles diagonal(rows);
    for (int64_t i = 0; i < rank; ++i) {
      for (int64_t j = 0; j < rank; ++j)
        sums[1] += std::pow(covariance[i * max_rank + j] = gram[std::max(i, j)][std::min(i, j)], 2);
      for (int64_t row = 0; row < rows; ++row) diagonal[row] += features[i][row] * features[i][row];
      sums[0] += gram[i][i];
    }
    sums[2] = kernels().vector->dot(diagonal.data(), diagonal.data(), rows);
    for (int64_t i = 0; i < rank; ++i)
      for (int64_t j = 0; j < rank; ++j)
        sums[3] += covariance[i * max_rank + j] *
                   short_dot(covariance + i * max_rank, covariance + j * max_rank, rank);
    sums[3] /= std::pow(sums[1], 1.5);
    sums[4] = sums[0] > 0 ? rows * sums[2] / (sums[0] * sums[0]) : 0;
  });
}

}  // namespace torchlingam
