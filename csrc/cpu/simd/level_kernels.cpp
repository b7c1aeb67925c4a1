// One pass of a multinomial regression over its rows. See csrc/cpu/search/levels_loss.cpp.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

// A block of sums that stays in sixteen registers. A short block repeats its last member.
constexpr int kTall = 4, kWide = 3;

TORCHLINGAM_INLINE int64_t within(int64_t index, int64_t count) {
  return index < count ? index : count - 1;
}

template <class Real, int kLevels>
TORCHLINGAM_INLINE void find_logits(Real* logits, const Real* weights, int64_t levels,
                                    const Real* design, int64_t predictors, int64_t size) {
  constexpr int kWidth = kLanes<Real>;
  for (int64_t first = 0; first < levels; first += kLevels) {
    int64_t own[kLevels];
    for (int i = 0; i < kLevels; ++i) own[i] = within(first + i, levels);
    for (int64_t at = 0; at < size; at += kWide * kWidth) {
      Vector<Real> sums[kLevels][kWide] = {};
      for (int64_t k = 0; k < predictors; ++k)
        for (int part = 0; part < kWide; ++part) {
          const Vector<Real> value = load(design + k * kLevelTile + at + part * kWidth);
          for (int i = 0; i < kLevels; ++i)
            sums[i][part] += weights[own[i] * predictors + k] * value;
        }
      for (int i = 0; i < kLevels; ++i)
        for (int part = 0; part < kWide; ++part)
          store(logits + own[i] * kLevelTile + at + part * kWidth, sums[i][part]);
    }
  }
}

// Replaces logits by expected counts. One more level has a logit of zero.
template <class Real>
TORCHLINGAM_INLINE void softmax(Real* logits, int64_t levels, const Real* repeats, int64_t size,
                                Real* log_totals) {
  const auto odds_of = [](Vector<Real> logit) {
    // Numbers under the normal range are very slow to multiply.
    const Vector<Real> least = broadcast(Real(-40));
    return exp2_negative<Real>((logit < least ? least : logit) * Real(1 / kLn2));
  };
  for (int64_t at = 0; at < size; at += kLanes<Real>) {
    Real* first = logits + at;
    Vector<Real> peak{};
    for (int64_t k = 0; k < levels; ++k) {
      const Vector<Real> logit = load(first + k * kLevelTile);
      peak = logit > peak ? logit : peak;
    }
    Vector<Real> total = odds_of(-peak);
    for (int64_t k = 0; k < levels; ++k) {
      const Vector<Real> odds = odds_of(load(first + k * kLevelTile) - peak);
      store(first + k * kLevelTile, odds);
      total += odds;
    }
    const Vector<Real> share = load(repeats + at) / total;
    for (int64_t k = 0; k < levels; ++k)
      store(first + k * kLevelTile, load(first + k * kLevelTile) * share);
    store(log_totals + at, peak + logarithm<Real>(total));
  }
}

// `sums` has a vector for each level and predictor, so that lanes are added up only once.
template <class Real, int kLevels>
TORCHLINGAM_INLINE void add_expected(Real* sums, const Real* counts, int64_t levels,
                                     const Real* design, int64_t predictors, int64_t size) {
  for (int64_t first = 0; first < levels; first += kLevels)
    for (int64_t k = 0; k < predictors; k += kWide) {
      const Real *left[kLevels], *right[kWide];
      for (int i = 0; i < kLevels; ++i) left[i] = counts + within(first + i, levels) * kLevelTile;
      for (int j = 0; j < kWide; ++j) right[j] = design + within(k + j, predictors) * kLevelTile;
      Vector<Real> own[kLevels][kWide] = {};
      for (int64_t at = 0; at < size; at += kLanes<Real>)
        for (int j = 0; j < kWide; ++j) {
          const Vector<Real> value = load(right[j] + at);
          for (int i = 0; i < kLevels; ++i) own[i][j] += load(left[i] + at) * value;
        }
#pragma GCC unroll 4
      for (int i = 0; i < kLevels; ++i)
#pragma GCC unroll 4
        for (int j = 0; j < kWide; ++j)
          if (first + i < levels && k + j < predictors) {
            Real* sum = sums + ((first + i) * predictors + k + j) * kLanes<Real>;
            store(sum, load(sum) + own[i][j]);
          }
    }
}

template <class Real, int kLevels>
TORCHLINGAM_INLINE double pass_by(const LevelRows<Real>& rows, const Real* weights,
                                  double* expected) {
  const int64_t levels = rows.levels, predictors = rows.predictors, cells = levels * predictors;
  Real *log_totals = rows.scratch, *logits = log_totals + kLevelTile;
  Real* sums = logits + levels * kLevelTile;
  __builtin_memset(sums, 0, cells * sizeof(Vector<Real>));
  double totals[8] = {};
  for (int64_t begin = 0; begin < rows.size; begin += kLevelTile) {
    constexpr int64_t kStep = kWide * kLanes<Real>;
    const int64_t left = (rows.size - begin + kStep - 1) / kStep * kStep;
    const int64_t size = left < kLevelTile ? left : kLevelTile;
    const Real *repeats = rows.tiles + begin * (1 + predictors), *design = repeats + kLevelTile;
    find_logits<Real, kLevels>(logits, weights, levels, design, predictors, size);
    softmax(logits, levels, repeats, size, log_totals);
    add_expected<Real, kLevels>(sums, logits, levels, design, predictors, size);
    for (int64_t at = 0; at < size; at += 8)
      for (int lane = 0; lane < 8; ++lane)
        totals[lane] += static_cast<double>(repeats[at + lane]) * log_totals[at + lane];
  }
  for (int64_t cell = 0; cell < cells; ++cell)
    expected[cell] = sum_lanes<Real>(load(sums + cell * kLanes<Real>));
  double total = 0;
  for (double part : totals) total += part;
  return total;
}

template <class Real>
__attribute__((flatten)) double pass(const LevelRows<Real>& rows, const Real* weights,
                                     double* expected) {
  return rows.levels == 1 ? pass_by<Real, 1>(rows, weights, expected)
                          : pass_by<Real, kTall>(rows, weights, expected);
}

}  // namespace

extern const LevelKernels level_kernels{pass<float>, pass<double>};

}  // namespace torchlingam::TORCHLINGAM_ISA
