// A kernel estimate of a residual's entropy, with or without a spread that follows the parents.
// torchlingam/ops/flexible_loss.py has the same steps, and the reasons for the constants.
#include <array>

#include "../kernels.h"
#include "../scratch.h"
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

// A bin's count and the sum of its rows' fractions share an integer, which has room for 2^25 rows.
constexpr int kFractionBits = 14, kCountShift = 39;

// Six standard deviations, past which lies a billionth of the kernel's mass.
constexpr int kEdgeBins = 6 * kBinsPerWidth;

// The kernel's mass past an end that is so many bins away.
double beyond(double bins) {
  return bins > kEdgeBins ? 0 : 0.5 * std::erfc(bins / (kBinsPerWidth * std::sqrt(2.0)));
}

// Overwrites x.
double kernel_entropy(float* x, int64_t size, double bandwidth) {
  const ScoreKernels& score = *kernels().score;
  const FloatKernels& floats = *kernels().floats;
  const double mean = floats.mean(x, size);
  const double scale = 2 * floats.powers(x, mean, size).magnitude + kTiny;
  const double log_slope = floats.asinh(x, mean, 1 / scale, size) + std::log(scale);
  const double spread = std::sqrt(std::max(floats.powers(x, 0, size).variance(), kTiny));
  const double step = bandwidth * spread * std::pow(size, -0.2) / kBinsPerWidth;

  using Grid = std::array<double, 2 * (kHalfGrid + kReach + 1)>;
  const auto [least, most] = floats.to_grid(x, 1 / step, kHalfGrid, kHalfGrid + kReach, size);
  const int low = static_cast<int>(least), high = static_cast<int>(most) + 1;
  std::array<uint64_t, Grid().size()> cells;
  std::fill(&cells[low], &cells[high + 1], 0);
  for (int64_t i = 0; i < size; ++i) {
    const uint32_t place = static_cast<int32_t>(x[i] * (1 << kFractionBits));
    cells[place >> kFractionBits] += (1ull << kCountShift) + place % (1 << kFractionBits);
  }
  Grid masses, density;
  std::fill_n(&masses[low - kReach], high - low + 1 + 2 * kReach, 0);
  for (int bin = low; bin < high; ++bin) {
    masses[bin + 1] = int64_t(cells[bin] % (1ull << kCountShift)) / double{1 << kFractionBits};
    masses[bin] += int64_t(cells[bin] >> kCountShift) - masses[bin + 1];
  }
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
std::vector<int64_t> entering(const float* excess, JobRows& rows, const std::vector<Block>& spreads,
                              double penalty) {
  const int64_t size = rows.size();
  const double variance = kernels().floats->powers(excess, 0, size).variance();
  std::vector<int64_t> features;
  for (const Block& block : spreads) {
    double explained = 0;
    for (int64_t k = 0; k < block.width; ++k) {
      const float* feature = rows.floats(features.emplace_back(block.first + k));
      explained += std::pow(kernels().floats->mean_product(feature, excess, size), 2);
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

double remove_interaction(float* residual, JobRows& rows, const std::vector<Block>& parents,
                          double penalty) {
  if (parents.size() < 2) return 0;
  const FloatKernels& floats = *kernels().floats;
  const int64_t size = rows.size();
  const Scratch<float, Block> scratch(size);
  float* const product = scratch.data();
  const auto multiply = [&](const Block& first, const Block& second) {
    floats.multiply(product, rows.floats(first.first), rows.floats(second.first), size);
  };

  const Powers before = floats.powers(residual, 0, size);
  floats.scale(residual, before.mean, 1, size);
  double most = -1;
  std::array<size_t, 2> pair{};
  for (size_t a = 0; a < parents.size(); ++a)
    for (size_t b = a + 1; b < parents.size(); ++b) {
      multiply(parents[a], parents[b]);
      const double explained = std::pow(floats.mean_product(product, residual, size), 2) /
                               (floats.powers(product, 0, size).variance() + kTiny);
      if (explained > most) most = explained, pair = {a, b};
    }

  multiply(parents[pair[0]], parents[pair[1]]);
  std::vector<int64_t> numbers;
  for (size_t end : pair) {
    numbers.push_back(parents[end].first);
    if (parents[end].width > 1) numbers.push_back(parents[end].first + 1);
  }
  std::vector<const float*> features = rows.floats(numbers);
  std::vector<double> weights;
  for (const float* own : features) weights.push_back(-floats.mean_product(own, product, size));
  const Matrix lower = factored_gram(numbers, rows);
  lower.solve(weights.data()), lower.solve_transposed(weights.data());
  features.push_back(product), weights.push_back(1);
  rows.combine(product, features, weights.data());  // which leaves what is novel in it
  const double covariance = floats.mean_product(product, residual, size);
  const double slope = covariance / (floats.powers(product, 0, size).variance() + kSpreadRidge);
  if (!(slope * covariance > 2 * penalty * before.variance())) return 0;
  weights = {1, -slope};
  rows.combine(residual, {residual, product}, weights.data());
  return penalty;
}

double flexible_loss(float* residual, JobRows& rows, const std::vector<Block>& spreads,
                     double bandwidth, double penalty) {
  const FloatKernels& floats = *kernels().floats;
  const int64_t size = rows.size();
  const Scratch<float, Block> scratch(3 * size);
  float *excess = scratch.data(), *log_scale = excess + size, *scaled = log_scale + size;

  floats.scale(residual, floats.mean(residual, size), 1, size);
  double level = floats.powers(residual, 0, size).magnitude + kTiny;
  floats.excess(excess, residual, 1 / level, kMostExcess, size);
  const std::vector<int64_t> numbers = entering(excess, rows, spreads, penalty);
  const std::vector<const float*> features = rows.floats(numbers);
  const int64_t count = features.size();
  if (count == 0) return kernel_entropy(residual, size, bandwidth);

  const Matrix gram = factored_gram(numbers, rows);
  std::vector<double> slopes(count, 0), change(count);
  for (int step = 0; step < kSpreadSteps; ++step) {
    if (step > 0) floats.excess(excess, scaled, 1 / level, kMostExcess, size);
    level *= std::exp(floats.mean(excess, size));
    for (int64_t k = 0; k < count; ++k) change[k] = floats.mean_product(features[k], excess, size);
    gram.solve(change.data()), gram.solve_transposed(change.data());
    for (int64_t k = 0; k < count; ++k) slopes[k] += change[k];
    rows.combine(log_scale, features, slopes.data());
    floats.divide_by_scale(scaled, residual, log_scale, size);
  }
  const double with_spread =
      kernel_entropy(scaled, size, bandwidth) + floats.mean(log_scale, size) + penalty * count;
  return std::min(kernel_entropy(residual, size, bandwidth), with_spread);
}

}  // namespace torchlingam
