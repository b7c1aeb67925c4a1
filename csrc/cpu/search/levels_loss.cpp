// Multinomial regression, as torchlingam/ops/levels_loss.py defines it.
//
// With orthonormal predictors and contrasts the Hessian starts as the identity, so L-BFGS needs
// few steps, and none costs more than the logits do.
#include <deque>

#include "../kernels.h"
#include "matrix.h"
#include "node_losses.h"

namespace torchlingam {
namespace {

constexpr double kRidge = 0.01, kLeastNovelShare = 1e-8;
constexpr double kLeastProgress = 1e-5;  // in log likelihood, far below what decides a move
constexpr int kMostSteps = 200, kRemembered = 12, kMostHalvings = 30;

using Point = std::vector<double>;

double dot(const Point& x, const Point& y) { return short_dot(x.data(), y.data(), x.size()); }

void add_scaled(Point& y, const Point& x, double factor) {
  for (size_t i = 0; i < y.size(); ++i) y[i] += factor * x[i];
}

class Multinomial {
 public:
  Multinomial(const RowData& data, const Node& child, JobRows& rows, const int64_t* terms,
              int64_t count, int64_t outputs)
      : size_(rows.size()),
        levels_(child.block.width + 1),
        outputs_(outputs),
        stride_(data.most_levels),
        contrasts_(data.contrasts + child.first_level * stride_),
        observed_(rows.feature(child.target)),
        design_(1 + data.groups.width + count, size_),
        logits_(levels_, size_),
        log_totals_(size_) {
    std::fill_n(design_[0], size_, 1.0);
    predictors_.push_back(design_[0]);
    for (int64_t k = 0; k < data.groups.width; ++k) add(rows.feature(data.groups.first + k));
    intercepts_ = predictors_.size();
    for (int64_t k = 0; k < count; ++k) add(rows.feature(terms[k]));
  }

  int64_t parameters() const { return predictors_.size() * (levels_ - 1); }

  double operator()(const Point& at, Point& gradient) {
    const int64_t count = predictors_.size(), width = levels_ - 1;
    Point weights(count);
    for (int64_t level = 0; level < levels_; ++level) {
      const double* contrast = contrasts_ + level * stride_;
      for (int64_t k = 0; k < count; ++k) weights[k] = short_dot(&at[k * width], contrast + 1, width);
      weights[0] += contrast[0];
      kernels().score->combine(logits_[level], predictors_.data(), weights.data(), count, size_);
    }
    double loss = kRidge / 2 * dot(at, at);
    for (int64_t row = 0; row < size_; ++row) loss -= logits_[level_of(row)][row];
    kernels().score->softmax(logits_[0], levels_, size_, log_totals_.data());
    loss += kernels().score->moments(log_totals_.data(), size_).mean * size_;
    for (int64_t row = 0; row < size_; ++row) logits_[level_of(row)][row] -= 1;

    gradient.assign(at.size(), 0);
    add_scaled(gradient, at, kRidge / size_);
    for (int64_t level = 0; level < levels_; ++level)
      for (int64_t k = 0; k < count; ++k) {
        const double pull = kernels().vector->dot(logits_[level], predictors_[k], size_) / size_;
        for (int64_t a = 0; a < (k < intercepts_ ? width : outputs_); ++a)
          gradient[k * width + a] += pull * contrasts_[level * stride_ + 1 + a];
      }
    return loss / size_;
  }

 private:
  int64_t level_of(int64_t row) const {
    return std::clamp<int64_t>(static_cast<int64_t>(observed_[row]), 0, levels_ - 1);
  }

  void add(const double* feature) {
    const VectorKernels& vector = *kernels().vector;
    double* novel = design_[predictors_.size()];
    std::copy_n(feature, size_, novel);
    for (const double* known : predictors_)
      vector.add_scaled(novel, known, -vector.dot(novel, known, size_) / size_, size_);
    const double variance = vector.dot(novel, novel, size_) / size_;
    if (variance < kLeastNovelShare) return;
    const double rescale = 1 / std::sqrt(variance);
    for (int64_t row = 0; row < size_; ++row) novel[row] *= rescale;
    predictors_.push_back(novel);
  }

  int64_t size_, levels_, outputs_, stride_, intercepts_ = 1;
  const double *contrasts_, *observed_;
  Matrix design_, logits_;
  Point log_totals_;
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
    if (promise * rows.size() < kLeastProgress) break;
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
