// A kernel estimate of a residual's entropy, with or without a spread that follows the parents.
// torchlingam/ops/flexible_loss.py has the same steps, and the reasons for the constants.
#include <array>

#include "../kernels.h"
#include "matrix.h"
#include "node_losses.h"

namespace torchlingam {
namespace {

constexpr double kMostExcess = 6, kSpreadRidge = 1e-3, kLeastInside = 0.25, kTiny = 1e-12;
constexpr int kSpreadSteps = 4, kBinsPerWidth = 4, kReach = 16, kHalfGrid = 1024;

const std::array<double, 2 * kReach + 1> kTaps = [] {
  std::array<double, 2 * kReach + 1> taps;
  double total = 0;
  for (int k = -kReach; k <= kReach; ++k)
    total += taps[k + kReach] = std::exp(-0.5 * k * k / (kBinsPerWidth * kBinsPerWidth));
  for (double& tap : taps) tap /= total;
  return taps;
}();

using Shares = double __attribute__((vector_size(16)));

// Six standard deviations, past which lies a billionth of the kernel's mass.
constexpr int kEdgeBins = 6 * kBinsPerWidth;

// The kernel's mass past an end that is so many bins away.
double beyond(double bins) {
  return bins > kEdgeBins ? 0 : 0.5 * std::erfc(bins / (kBinsPerWidth * std::sqrt(2.0)));
}

// Overwrites x.
double kernel_entropy(double* x, int64_t size, double bandwidth) {
  const ScoreKernels& score = *kernels().score;
  const double scale = 2 * score.centre(x, score.moments(x, size).mean, size) + kTiny;
  const double log_slope = score.squash(x, 1 / scale, size) + std::log(scale);
  const double spread = std::sqrt(std::max(score.moments(x, size).variance, kTiny));
  const double step = bandwidth * spread * std::pow(size, -0.2) / kBinsPerWidth;

  using Grid = std::array<double, 2 * (kHalfGrid + kReach + 1)>;
  const auto [least, most] = score.to_grid(x, 1 / step, kHalfGrid, kHalfGrid + kReach, size);
  const int low = static_cast<int>(least), high = static_cast<int>(most) + 1;
  // A row's two shares stay in one cell for now, since stores that half overlap would stall.
  std::array<Shares, Grid().size()> cells;
  std::fill(&cells[low - 1], &cells[high + 1], Shares{});
  for (int64_t i = 0; i < size; ++i) {
    const int bin = static_cast<int>(x[i]);
    cells[bin] += Shares{1 - (x[i] - bin), x[i] - bin};
  }
  Grid masses, density;
  std::fill_n(&masses[low - kReach], high - low + 1 + 2 * kReach, 0);
  for (int bin = low; bin <= high; ++bin) masses[bin] = cells[bin][0] + cells[bin - 1][1];
  std::array<const double*, kTaps.size()> shifted;
  for (size_t k = 0; k < kTaps.size(); ++k) shifted[k] = &masses[low - kReach + k];
  score.combine(&density[low], shifted.data(), kTaps.data(), kTaps.size(), high - low + 1);
  for (int bin = low; bin <= high; ++bin)
    if (std::min(bin - least, most - bin) <= kEdgeBins && masses[bin] > 0)
      density[bin] /= std::max(1 - beyond(bin - least) - beyond(most - bin), kLeastInside);
  const double total = score.weighted_logs(&masses[low], &density[low], high - low + 1);
  return log_slope + std::log(step * size) - total / size;
}

// The features of the blocks that explain enough of the residual's size to pay for themselves.
std::vector<int64_t> entering(const double* excess, JobRows& rows,
                                    const std::vector<Block>& spreads, double penalty) {
  const int64_t size = rows.size();
  const double variance = kernels().score->moments(excess, size).variance;
  std::vector<int64_t> features;
  for (const Block& block : spreads) {
    double explained = 0;
    for (int64_t k = 0; k < block.width; ++k) {
      const double* feature = rows.feature(features.emplace_back(block.first + k));
      explained += std::pow(kernels().vector->dot(feature, excess, size) / size, 2);
    }
    if (!(explained > 2 * variance * penalty * block.width))
      features.resize(features.size() - block.width);
  }
  return features;
}

Matrix factored_gram(const std::vector<int64_t>& features, JobRows& rows) {
  Matrix gram(features.size(), features.size());
  for (size_t i = 0; i < features.size(); ++i) {
    for (size_t j = 0; j <= i; ++j)
      gram[i][j] = *rows.products(features[i], features[j]) / rows.size();
    gram[i][i] += kSpreadRidge;
  }
  gram.factorise(kTiny);
  return gram;
}

}  // namespace

double remove_interaction(double* residual, JobRows& rows, const std::vector<Block>& parents,
                          double penalty) {
  if (parents.size() < 2) return 0;
  const ScoreKernels& score = *kernels().score;
  const auto dot = kernels().vector->dot;
  const int64_t size = rows.size();
  thread_local std::vector<double> scratch;
  scratch.resize(2 * size);
  double *product = scratch.data(), *novel = product + size;
  std::vector<const double*> leading;
  for (const Block& block : parents) leading.push_back(rows.feature(block.first));

  const MeanAndVariance before = score.moments(residual, size);
  score.centre(residual, before.mean, size);
  double most = -1;
  std::array<size_t, 2> pair{};
  for (size_t a = 0; a < parents.size(); ++a)
    for (size_t b = a + 1; b < parents.size(); ++b) {
      score.multiply(product, leading[a], leading[b], size);
      const double explained = std::pow(dot(product, residual, size), 2) /
                               (score.moments(product, size).variance + kTiny);
      if (explained > most) most = explained, pair = {a, b};
    }

  score.multiply(product, leading[pair[0]], leading[pair[1]], size);
  std::vector<int64_t> numbers;
  for (size_t end : pair) {
    numbers.push_back(parents[end].first);
    if (parents[end].width > 1) numbers.push_back(parents[end].first + 1);
  }
  std::vector<const double*> features = rows.features(numbers);
  std::vector<double> weights;
  for (const double* feature : features) weights.push_back(-dot(feature, product, size) / size);
  const Matrix lower = factored_gram(numbers, rows);
  lower.solve(weights.data()), lower.solve_transposed(weights.data());
  features.push_back(product), weights.push_back(1);
  score.combine(novel, features.data(), weights.data(), features.size(), size);
  const double covariance = dot(novel, residual, size) / size;
  const double slope = covariance / (score.moments(novel, size).variance + kSpreadRidge);
  if (!(slope * covariance > 2 * penalty * before.variance)) return 0;
  kernels().vector->add_scaled(residual, novel, -slope, size);
  return penalty;
}

double flexible_loss(double* residual, JobRows& rows, const std::vector<Block>& spreads,
                     double bandwidth, double penalty) {
  const ScoreKernels& score = *kernels().score;
  const auto dot = kernels().vector->dot;
  const int64_t size = rows.size();
  thread_local std::vector<double> scratch;
  scratch.resize(3 * size);
  double *excess = scratch.data(), *log_scale = excess + size, *scaled = log_scale + size;

  double level = score.centre(residual, score.moments(residual, size).mean, size) + kTiny;
  score.excess(excess, residual, 1 / level, kMostExcess, size);
  const std::vector<int64_t> numbers = entering(excess, rows, spreads, penalty);
  const std::vector<const double*> features = rows.features(numbers);
  const int64_t count = features.size();
  if (count == 0) return kernel_entropy(residual, size, bandwidth);

  const Matrix gram = factored_gram(numbers, rows);
  std::vector<double> slopes(count, 0), change(count);
  for (int step = 0; step < kSpreadSteps; ++step) {
    if (step > 0) score.excess(excess, scaled, 1 / level, kMostExcess, size);
    level *= std::exp(score.moments(excess, size).mean);
    for (int64_t k = 0; k < count; ++k) change[k] = dot(features[k], excess, size) / size;
    gram.solve(change.data()), gram.solve_transposed(change.data());
    for (int64_t k = 0; k < count; ++k) slopes[k] += change[k];
    score.combine(log_scale, features.data(), slopes.data(), count, size);
    score.divide_by_scale(scaled, residual, log_scale, size);
  }
  const double with_spread = kernel_entropy(scaled, size, bandwidth) +
                             score.moments(log_scale, size).mean + penalty * count;
  return std::min(kernel_entropy(residual, size, bandwidth), with_spread);
}

}  // namespace torchlingam
