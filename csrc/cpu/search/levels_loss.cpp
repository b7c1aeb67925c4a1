// Multinomial regression, as torchlingam/likelihoods/levels.py defines it.
//
// With orthonormal predictors and contrasts the Hessian starts as the identity, so L-BFGS needs
// few steps, and none costs more than the logits do.
#include <cstring>
#include <deque>
#include <type_traits>

#include "../kernels.h"
#include "../products.h"
#include "../scratch.h"
#include "matrix.h"
#include "node_losses.h"

namespace torchlingam {
namespace {

constexpr double kRidge = 0.01, kLeastNovelShare = 1e-8;
// In log likelihood for each weight, whose penalty is ten thousand times that. Levels that are told
// apart exactly would creep on for hundreds of steps.
constexpr double kLeastProgress = 5e-4;
constexpr int kMostSteps = 200, kRemembered = 12, kMostHalvings = 30;
// A row's loss in float32 is out by about 1e-6, and so are its repeats'. Up to this root sum of
// their squares, the total is good to 1e-3. Few patterns cost little in float64.
constexpr double kMostFloatRepeats = 1000;
constexpr int64_t kLeastFloatPatterns = 512;

using Point = std::vector<double>;

double dot(const Point& x, const Point& y) {
  return kernels().vector->dot(x.data(), y.data(), x.size());
}

void add_scaled(Point& y, const Point& x, double factor) {
  kernels().vector->add_scaled(y.data(), x.data(), factor, y.size());
}

// Rows with the same predictors, which a fit can take as one. Discrete parents make few such kinds.
struct Patterns {
  std::vector<int32_t> of_row, first_row;
  Point repeats;
};

Patterns patterns_of(const std::vector<const double*>& features, int64_t size) {
  // Rows that differ have different sums, under weights that no fraction relates.
  Point keys(size), weights;
  for (size_t k = 0; k < features.size(); ++k) weights.push_back(std::log(k + 2.3));
  kernels().score->combine(keys.data(), features.data(), weights.data(), features.size(), size);
  int bits = 1;
  while (int64_t{1} << bits < 2 * size) ++bits;
  std::vector<int32_t> slots(size_t{1} << bits, -1);
  Patterns found{std::vector<int32_t>(size), {}, {}};
  for (int64_t row = 0; row < size; ++row) {
    uint64_t hash;
    std::memcpy(&hash, &keys[row], sizeof hash);
    size_t slot = hash * 0x9e3779b97f4a7c15 >> (64 - bits);
    while (slots[slot] >= 0 && keys[found.first_row[slots[slot]]] != keys[row])
      slot = (slot + 1) & (slots.size() - 1);
    if (slots[slot] < 0) {
      slots[slot] = found.first_row.size();
      found.first_row.push_back(row), found.repeats.push_back(0);
    }
    found.repeats[found.of_row[row] = slots[slot]] += 1;
  }
  return found;
}

// The patterns' features, from a constant on, and their sums of products over the rows. Those go
// on to the indicators of the levels.
class Moments {
 public:
  Moments(const std::vector<const double*>& features, const Patterns& patterns,
          const double* observed, int64_t levels, const Team& team)
      : count(1 + features.size()),
        size(patterns.repeats.size()),
        gram(count + levels, count + levels),
        stride_((size + 7) / 8 * 8),
        storage_((2 * count + levels) * stride_) {
    double *scaled = feature(count), *indicators = feature(2 * count);
    for (int64_t at = 0; at < size; ++at)
      feature(0)[at] = 1, scaled[at] = std::sqrt(patterns.repeats[at]);
    for (int64_t k = 1; k < count; ++k) {
      for (int64_t at = 0; at < size; ++at)
        feature(k)[at] = features[k - 1][patterns.first_row[at]];
      kernels().score->multiply(feature(count + k), feature(k), scaled, size);
    }
    std::fill_n(indicators, levels * stride_, 0);
    for (size_t row = 0; row < patterns.of_row.size(); ++row) {
      const int64_t at = patterns.of_row[row],
                    level = std::clamp<int64_t>(observed[row], 0, levels - 1);
      indicators[level * stride_ + at] += 1 / scaled[at];
    }
    add_products(team, scaled, count + levels, size, stride_, gram[0]);
  }

  double* feature(int64_t k) const { return storage_.data() + k * stride_; }

  const int64_t count, size;
  Matrix gram;

 private:
  int64_t stride_;
  Scratch<double, Moments> storage_;
};

// Each predictor's weights on the features up to its own. They are orthonormal over the rows, and a
// feature that the earlier ones span gives none.
std::vector<Point> orthonormal(const Moments& moments) {
  const double rows = moments.gram[0][0];
  std::vector<Point> predictors;
  for (int64_t k = 0; k < moments.count; ++k) {
    Point novel(k + 1);
    novel[k] = 1;
    double variance = moments.gram[k][k] / rows;
    for (const Point& earlier : predictors) {
      const double shared = short_dot(earlier.data(), moments.gram[k], earlier.size()) / rows;
      for (size_t j = 0; j < earlier.size(); ++j) novel[j] -= shared * earlier[j];
      variance -= shared * shared;
    }
    if (variance < kLeastNovelShare) continue;
    for (double& weight : novel) weight /= std::sqrt(variance);
    predictors.push_back(std::move(novel));
  }
  return predictors;
}

template <class Real>
void write_tiles(const Moments& moments, const std::vector<Point>& predictors, const Point& repeats,
                 Real* out) {
  const int64_t size = moments.size;
  std::vector<const double*> features(moments.count);
  for (int64_t begin = 0; begin < size; begin += kLevelTile) {
    const int64_t length = std::min(kLevelTile, size - begin);
    const auto append = [&](const double* values) {
      std::fill(std::copy_n(values, length, out), out + kLevelTile, 0);
      out += kLevelTile;
    };
    append(&repeats[begin]);
    for (int64_t k = 0; k < moments.count; ++k) features[k] = moments.feature(k) + begin;
    for (const Point& weights : predictors) {
      alignas(64) double values[kLevelTile];
      kernels().score->combine(values, features.data(), weights.data(), weights.size(), length);
      append(values);
    }
  }
}

// A point has each predictor's weight on each contrast. The first level is left out, as the others'
// logits are taken relative to it.
struct Multinomial {
  Matrix contrasts;  // each level's log odds, and then its functions
  Matrix seen;       // each predictor's sum over the rows of each level
  int64_t rows, outputs, intercepts;

  template <class Real>
  double loss(const LevelRows<Real>& tiles, const Point& at, Point& gradient) const {
    const int64_t count = tiles.predictors, width = tiles.levels;
    std::vector<Real> weights(width * count);
    double total = kRidge / 2 * dot(at, at);
    for (int64_t level = 0; level < width; ++level)
      for (int64_t k = 0; k < count; ++k) {
        const double slope =
            short_dot(&at[k * width], contrasts[level] + 1, k < intercepts ? width : outputs);
        weights[level * count + k] = slope + (k == 0) * contrasts[level][0];
        total -= weights[level * count + k] * seen[level][k];
      }
    Matrix expected(width, count);
    if constexpr (std::is_same_v<Real, float>)
      total += kernels().level->pass_float(tiles, weights.data(), expected[0]);
    else
      total += kernels().level->pass_double(tiles, weights.data(), expected[0]);

    gradient.assign(at.size(), 0);
    add_scaled(gradient, at, kRidge / rows);
    for (int64_t level = 0; level < width; ++level)
      for (int64_t k = 0; k < count; ++k) {
        const double pull = (expected[level][k] - seen[level][k]) / rows;
        for (int64_t a = 0; a < (k < intercepts ? width : outputs); ++a)
          gradient[k * width + a] += pull * contrasts[level][1 + a];
      }
    return total / rows;
  }
};

struct Secant {
  Point step, change;
  double curvature;
};

// Nocedal's two loops.
Point newton_direction(Point gradient, const std::deque<Secant>& secants) {
  Point shares(secants.size());
  for (size_t k = secants.size(); k-- > 0;) {
    shares[k] = dot(secants[k].step, gradient) / secants[k].curvature;
    add_scaled(gradient, secants[k].change, -shares[k]);
  }
  if (!secants.empty()) {
    const Secant& last = secants.back();
    const double scale = last.curvature / dot(last.change, last.change);
    for (double& value : gradient) value *= scale;
  }
  for (size_t k = 0; k < secants.size(); ++k)
    add_scaled(gradient, secants[k].step,
               shares[k] - dot(secants[k].change, gradient) / secants[k].curvature);
  return gradient;
}

template <class Real>
double least_loss(const Multinomial& model, const Moments& moments,
                  const std::vector<Point>& predictors, const Point& repeats) {
  LevelRows<Real> tiles{nullptr, moments.size, int64_t(predictors.size()), model.seen.rows(),
                        nullptr};
  const int64_t cells =
      (tiles.size + kLevelTile - 1) / kLevelTile * kLevelTile * (1 + tiles.predictors);
  const Scratch<Real, Multinomial> storage(cells + tiles.scratch_size());
  write_tiles(moments, predictors, repeats, storage.data());
  tiles.tiles = storage.data(), tiles.scratch = storage.data() + cells;
  const auto objective = [&](const Point& at, Point& gradient) {
    return model.loss(tiles, at, gradient);
  };
  Point at(tiles.predictors * tiles.levels, 0), gradient, next, next_gradient;
  double loss = objective(at, gradient);
  std::deque<Secant> secants;
  for (int step = 0; step < kMostSteps; ++step) {
    const Point direction = newton_direction(gradient, secants);
    const double promise = dot(direction, gradient);
    if (promise * model.rows < kLeastProgress * at.size()) break;
    double length = 1, next_loss = loss;
    for (int halving = 0; halving < kMostHalvings; ++halving, length /= 2) {
      add_scaled(next = at, direction, -length);
      if ((next_loss = objective(next, next_gradient)) <= loss - 1e-4 * length * promise) break;
    }
    if (!(next_loss < loss)) break;
    Secant secant{next, next_gradient, 0};
    add_scaled(secant.step, at, -1), add_scaled(secant.change, gradient, -1);
    if ((secant.curvature = dot(secant.step, secant.change)) > 0) secants.push_back(secant);
    if (secants.size() > kRemembered) secants.pop_front();
    at.swap(next), gradient.swap(next_gradient), loss = next_loss;
  }
  return loss;
}

}  // namespace

double levels_loss(const RowData& data, const Node& child, JobRows& rows, const int64_t* terms,
                   int64_t count, int64_t outputs, const Team& team) {
  std::vector<const double*> features;
  for (int64_t k = 0; k < data.groups.width; ++k)
    features.push_back(rows.feature(data.groups.first + k));
  for (int64_t k = 0; k < count; ++k) features.push_back(rows.feature(terms[k]));
  const Patterns patterns = patterns_of(features, rows.size());
  const int64_t width = child.block.width;
  const Moments moments(features, patterns, rows.feature(child.target), 1 + width, team);
  const std::vector<Point> predictors = orthonormal(moments);

  Multinomial model{Matrix(width, 1 + width), Matrix(width, predictors.size()), rows.size(),
                    outputs, 0};
  for (const Point& own : predictors)
    model.intercepts += int64_t(own.size()) <= 1 + data.groups.width;
  const double* first = data.contrasts + child.first_level * data.most_levels;
  for (int64_t level = 0; level < width; ++level) {
    for (int64_t a = 0; a <= width; ++a)
      model.contrasts[level][a] = first[(level + 1) * data.most_levels + a] - first[a];
    const double* sums = moments.gram[moments.count + 1 + level];
    for (size_t k = 0; k < predictors.size(); ++k)
      model.seen[level][k] = short_dot(predictors[k].data(), sums, predictors[k].size());
  }
  const Point& repeats = patterns.repeats;
  if (moments.size >= kLeastFloatPatterns && std::sqrt(dot(repeats, repeats)) <= kMostFloatRepeats)
    return least_loss<float>(model, moments, predictors, repeats);
  return least_loss<double>(model, moments, predictors, repeats);
}

}  // namespace torchlingam
