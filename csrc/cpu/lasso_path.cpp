#include "lasso_path.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "active_set.h"

namespace torchlingam {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int64_t included_predictors(const LassoProblem& problem) {
  int64_t count = problem.target;
  while (count > 0 && !(problem.weights[count - 1] < kInfinity)) --count;
  return count;
}

// Fit, shrink, residual and drift are solved afresh at each knot, so no error builds up, and no
// Gram matrix is inverted, so columns may be collinear to within rounding.
class LassoPath {
 public:
  explicit LassoPath(const LassoProblem& problem)
      : problem_(problem),
        predictors_(included_predictors(problem)),
        length_(std::min(predictors_, problem.rank)),
        model_(length_),
        waiting_(predictors_, false) {
    for (int64_t j = 0; j < predictors_; ++j) {
      if (problem.weights[j] == 0)
        enter(j, 0);
      else
        waiting_[j] = problem.weights[j] < kInfinity;
    }
    solve_segment();
  }

  // The penalty at the lower end of the current segment.
  double knot() const { return knot_.penalty; }
  int64_t nonzero_at_knot() const { return model_.size() - (knot_.leaves ? 1 : 0); }

  // Over the least-squares fit on every predictor, which leaves only the target's own coordinate.
  double excess_square_at_knot() const {
    return vector_.dot(residual_.data(), residual_.data(), length_) +
           knot() * knot() * vector_.dot(drift_.data(), drift_.data(), length_);
  }

  void write(double penalty, double* coefficients) const {
    std::fill_n(coefficients, predictors_, 0);
    for (int64_t k = 0; k < model_.size(); ++k)
      coefficients[members_[k]] = fit_[k] - penalty * shrink_[k];
    if (knot_.leaves && penalty == knot()) coefficients[members_[knot_.index]] = 0;
  }

  // Moves to the next segment. Returns false at the end of the path.
  bool advance() {
    if (knot() == 0 || ++knots_ > kKnotsPerPredictor * predictors_) return false;
    if (knot_.leaves) {
      waiting_[members_[knot_.index]] = true;
      members_.erase(members_.begin() + knot_.index);
      pull_.erase(pull_.begin() + knot_.index);
      model_.remove(knot_.index);
    } else {
      waiting_[knot_.index] = false;
      enter(knot_.index, knot_.sign * problem_.weights[knot_.index]);
    }
    solve_segment();
    return true;
  }

 private:
  struct Knot {
    double penalty;
    bool leaves;
    int64_t index;  // a place in the model if `leaves`, otherwise a predictor
    double sign;
  };

  const double* row(int64_t j) const { return problem_.factor + j * problem_.rank; }
  int64_t filled(int64_t j) const { return std::min(j + 1, length_); }

  void enter(int64_t j, double pull) {
    if (!model_.add(row(j), filled(j))) return;
    members_.push_back(j);
    pull_.push_back(pull);
  }

  void solve_segment() {
    residual_.assign(row(problem_.target), row(problem_.target) + length_);
    fit_ = model_.solve(model_.project_out(residual_.data()));
    const std::vector<double> along = model_.solve_transposed(pull_);
    shrink_ = model_.solve(along);
    drift_.assign(length_, 0);
    for (int64_t k = 0; k < model_.size(); ++k)
      vector_.add_scaled(drift_.data(), model_.basis(k), along[k], length_);
    find_knot();
  }

  void correlate() {
    with_drift_.assign(predictors_, 0);
    if (problem_.gram) {
      const auto products = [&](int64_t j) { return problem_.gram + j * problem_.rank; };
      with_residual_.assign(products(problem_.target), products(problem_.target) + predictors_);
      for (int64_t k = 0; k < model_.size(); ++k) {
        vector_.add_scaled(with_residual_.data(), products(members_[k]), -fit_[k], predictors_);
        vector_.add_scaled(with_drift_.data(), products(members_[k]), shrink_[k], predictors_);
      }
      return;
    }
    with_residual_.resize(predictors_);
    for (int64_t j = 0; j < predictors_; ++j) {
      if (!waiting_[j]) continue;
      double with[2];
      vector_.dot_two(row(j), residual_.data(), drift_.data(), filled(j), with);
      with_residual_[j] = with[0], with_drift_[j] = with[1];
    }
  }

  void find_knot() {
    const double start = knot();
    knot_ = {0, false, 0, 0};
    for (int64_t k = 0; k < model_.size(); ++k)
      if (const double penalty = leaving_penalty(pull_[k], fit_[k], shrink_[k]); penalty > knot())
        knot_ = {penalty, true, k, 0};
    correlate();
    for (int64_t j = 0; j < predictors_ && model_.size() < length_; ++j) {
      if (!waiting_[j]) continue;
      const double penalty =
          entering_penalty(problem_.weights[j], with_residual_[j], with_drift_[j]);
      if (penalty > knot()) knot_ = {penalty, false, j, with_residual_[j] < 0 ? -1.0 : 1.0};
    }
    knot_.penalty = std::min(knot(), start);
  }

  const LassoProblem& problem_;
  const VectorKernels& vector_ = *kernels().vector;
  int64_t predictors_, length_, knots_ = 0;
  ActiveSet model_;
  std::vector<char> waiting_;
  std::vector<int64_t> members_;
  std::vector<double> pull_;  // each member's sign times its weight
  std::vector<double> fit_, shrink_, residual_, drift_, with_residual_, with_drift_;
  Knot knot_{kInfinity, false, 0, 0};
};

}  // namespace

void lasso_select(const LassoProblem& problem, double edge_cost, double* coefficients,
                  const Team& team) {
  LassoPath path(problem);
  double best = kInfinity;
  do {
    team.poll();
    const double size_cost = edge_cost * path.nonzero_at_knot();
    // Not even a perfect fit of this size could win.
    if (size_cost >= best) break;
    const double criterion = path.excess_square_at_knot() + size_cost;
    if (criterion < best) {
      best = criterion;
      path.write(path.knot(), coefficients);
    }
    if (out_of_patience(problem.target, criterion - best, edge_cost)) break;
  } while (path.advance());
}

void lasso_at(const LassoProblem& problem, const double* penalties, int64_t count,
              double* coefficients, int64_t stride, const Team& team) {
  LassoPath path(problem);
  for (int64_t k = 0; k < count; ++k) {
    while (path.knot() > penalties[k] && path.advance()) team.poll();
    path.write(std::max(penalties[k], path.knot()), coefficients + k * stride);
  }
}

void active_solve(const double* factor, int64_t variables, int64_t rank, const bool* active,
                  const double* right, double* out) {
  ActiveSet model(rank);
  std::vector<int64_t> members;
  std::vector<double> values;
  for (int64_t j = 0; j < variables; ++j) {
    if (!active[j] || !model.add(factor + j * rank, rank)) continue;
    members.push_back(j);
    values.push_back(right[j]);
  }
  values = model.solve(model.solve_transposed(values));
  for (int64_t k = 0; k < model.size(); ++k) out[members[k]] = values[k];
}

}  // namespace torchlingam
