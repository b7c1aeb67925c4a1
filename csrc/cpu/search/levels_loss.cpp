// Multinomial regression, as torchlingam/likelihoods/levels.py defines it.
//
// With orthonormal predictors and contrasts the Hessian starts as the identity, so L-BFGS needs
// few steps, and none costs more than the logits do.
#include <cstring>
#include <deque>

#include "../kernels.h"
#include "matrix.h"
#include "node_losses.h"

namespace torchlingam {
namespace {

constexpr double kRidge = 0.01, kLeastNovelShare = 1e-8;
// In log likelihood for each weight, whose penalty is ten thousand times that. Levels that are told
// apart exactly would creep on for hundreds of steps.
constexpr double kLeastProgress = 5e-4;
constexpr int kMostSteps = 200, kRemembered = 12, kMostHalvings = 30;
// So many patterns' logits stay in cache from their sum to their gradient.
constexpr int64_t kTile = 384;

using Point = std::vector<double>;

double dot(const Point& x, const Point& y) { return short_dot(x.data(), y.data(), x.size()); }

void add_scaled(Point& y, const Point& x, double factor) {
  for (size_t i = 0; i < y.size(); ++i) y[i] += factor * x[i];
}

// Rows with the same predictors, which a fit can take as one. Discrete parents make few such kinds.
struct Patterns {
  std::vector<int32_t> of_row, first_row;
};

Patterns patterns_of(const std::vector<const double*>& features, int64_t size) {
  // Rows that differ have different sums, under weights that no fraction relates.
  Point keys(size), weights;
  for (size_t k = 0; k < features.size(); ++k) weights.push_back(std::log(k + 2.3));
  kernels().score->combine(keys.data(), features.data(), weights.data(), features.size(), size);
  int bits = 1;
  while (int64_t{1} << bits < 2 * size) ++bits;
  std::vector<int32_t> slots(size_t{1} << bits, -1);
  Patterns found{std::vector<int32_t>(size), {}};
  for (int64_t row = 0; row < size; ++row) {
    uint64_t hash;
    std::memcpy(&hash, &keys[row], sizeof hash);
    size_t slot = hash * 0x9e3779b97f4a7c15 >> (64 - bits);
    while (slots[slot] >= 0 && keys[found.first_row[slots[slot]]] != keys[row])
      slot = (slot + 1) & (slots.size() - 1);
    if (slots[slot] < 0) slots[slot] = found.first_row.size(), found.first_row.push_back(row);
    found.of_row[row] = slots[slot];
  }
  return found;
}

class Multinomial {
 public:
  Multinomial(const RowData& data, const Node& child, JobRows& rows, const int64_t* terms,
              int64_t count, int64_t outputs)
      : rows_(rows.size()),
        levels_(child.block.width + 1),
        outputs_(outputs),
        stride_(data.most_levels),
        contrasts_(data.contrasts + child.first_level * stride_) {
    std::vector<const double*> features;
    for (int64_t k = 0; k < data.groups.width; ++k)
      features.push_back(rows.feature(data.groups.first + k));
    for (int64_t k = 0; k < count; ++k) features.push_back(rows.feature(terms[k]));
    const Patterns patterns = patterns_of(features, rows_);
    size_ = patterns.first_row.size();
    design_.reset(1 + features.size(), size_), weighted_.reset(1 + features.size(), size_);
    logits_.resize(levels_ * kTile), log_totals_.resize(kTile);

    std::vector<int32_t> level_of(rows_);
    const double* observed = rows.feature(child.target);
    for (int64_t row = 0; row < rows_; ++row) {
      level_of[row] = std::clamp<int64_t>(static_cast<int64_t>(observed[row]), 0, levels_ - 1);
      weighted_[0][patterns.of_row[row]] += 1;
    }
    std::fill_n(design_[0], size_, 1.0);
    predictors_.push_back(design_[0]);
    for (int64_t k = 0; k < data.groups.width + count; ++k) {
      add(features[k], patterns);
      if (k < data.groups.width) intercepts_ = predictors_.size();
    }
    seen_.reset(levels_, predictors_.size());
    for (int64_t row = 0; row < rows_; ++row)
      for (size_t k = 0; k < predictors_.size(); ++k)
        seen_[level_of[row]][k] += predictors_[k][patterns.of_row[row]];
  }

  int64_t parameters() const { return predictors_.size() * (levels_ - 1); }

  double operator()(const Point& at, Point& gradient) {
    const int64_t count = predictors_.size(), width = levels_ - 1;
    Matrix weights(levels_, count), expected(levels_, count);
    double loss = kRidge / 2 * dot(at, at);
    for (int64_t level = 0; level < levels_; ++level) {
      const double* contrast = contrasts_ + level * stride_;
      for (int64_t k = 0; k < count; ++k)
        weights[level][k] = short_dot(&at[k * width], contrast + 1, k < intercepts_ ? width : outputs_);
      weights[level][0] += contrast[0];
      loss -= short_dot(weights[level], seen_[level], count);
    }
    const ScoreKernels& score = *kernels().score;
    std::vector<const double*> plain(count), weighted(count);
    for (int64_t begin = 0; begin < size_; begin += kTile) {
      const int64_t size = std::min(kTile, size_ - begin);
      for (int64_t k = 0; k < count; ++k) plain[k] = design_[k] + begin, weighted[k] = weighted_[k] + begin;
      score.combine_many(logits_.data(), levels_, plain.data(), weights[0], count, size);
      score.softmax(logits_.data(), levels_, size, log_totals_.data());
      loss += kernels().vector->dot(log_totals_.data(), weighted[0], size);
      score.add_products(expected[0], logits_.data(), levels_, weighted.data(), count, size);
    }

    gradient.assign(at.size(), 0);
    add_scaled(gradient, at, kRidge / rows_);
    for (int64_t level = 0; level < levels_; ++level)
      for (int64_t k = 0; k < count; ++k) {
        const double pull = (expected[level][k] - seen_[level][k]) / rows_;
        for (int64_t a = 0; a < (k < intercepts_ ? width : outputs_); ++a)
          gradient[k * width + a] += pull * contrasts_[level * stride_ + 1 + a];
      }
    return loss / rows_;
  }

 private:
  void add(const double* feature, const Patterns& patterns) {
    const VectorKernels& vector = *kernels().vector;
    const size_t known = predictors_.size();
    double* novel = design_[known];
    for (int64_t at = 0; at < size_; ++at) novel[at] = feature[patterns.first_row[at]];
    for (size_t k = 0; k < known; ++k)
      vector.add_scaled(novel, design_[k], -vector.dot(novel, weighted_[k], size_) / rows_, size_);
    double* weighted = weighted_[known];
    kernels().score->multiply(weighted, novel, weighted_[0], size_);
    const double variance = vector.dot(novel, weighted, size_) / rows_;
    if (variance < kLeastNovelShare) return;
    const double rescale = 1 / std::sqrt(variance);
    for (int64_t at = 0; at < size_; ++at) novel[at] *= rescale, weighted[at] *= rescale;
    predictors_.push_back(novel);
  }

  int64_t rows_, size_ = 0, levels_, outputs_, stride_, intercepts_ = 1;
  const double* contrasts_;
  Matrix design_;
  Matrix weighted_;  // the design, times each pattern's number of rows
  Matrix seen_;      // each predictor's sum over the rows of each level
  Point logits_, log_totals_;
  std::vector<const double*> predictors_;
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

}  // namespace

double levels_loss(const RowData& data, const Node& child, JobRows& rows, const int64_t* terms,
                   int64_t count, int64_t outputs) {
  Multinomial objective(data, child, rows, terms, count, outputs);
  Point at(objective.parameters(), 0), gradient, next, next_gradient;
  double loss = objective(at, gradient);
  std::deque<Secant> secants;
  for (int step = 0; step < kMostSteps; ++step) {
    const Point direction = newton_direction(gradient, secants);
    const double promise = dot(direction, gradient);
    if (promise * rows.size() < kLeastProgress * at.size()) break;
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

}  // namespace torchlingam
