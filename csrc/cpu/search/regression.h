// One variable's regression on its terms, from a Gram matrix, and what each change would gain.
#pragma once

#include "../kernels.h"
#include "matrix.h"
#include "problem.h"

namespace torchlingam {

// With fewer rows than this to a coefficient, stepwise selection runs away on noise.
constexpr double kRowsPerColumn = 4;
// In log likelihood. Each step of a selection gains this, so that rounding cannot make a cycle.
constexpr double kLeastGain = 1e-3;

class Regression {
 public:
  // `fit` needs only its child, terms and columns.
  Regression(const Problem& problem, const Fit& fit)
      : Regression(problem, fit, problem.nodes[fit.child].row_set) {}
  Regression(const Problem& problem, const Fit& fit, int64_t row_set);

  void describe(Fit& fit) const;
  double gaussian(int64_t outputs) const;  // the quick score's loss, with so many outputs
  std::vector<Change> changes(bool only_lines) const;
  std::vector<double> line_gains() const;  // of each column, in log likelihood a row
  std::vector<double> absent_gains() const;  // the same of every other feature, if it were added

 private:
  struct Quick {
    double gaussian, penalty;
    int64_t outputs;
  };

  const double* gram_row(int64_t feature) const { return gram_ + feature * problem_.features; }
  const double* factor_row(int64_t feature) const {
    return problem_.factor + feature * problem_.rank;
  }

  Matrix find_basis() const;
  void solve_from_factor();
  Candidate candidate_of(int64_t feature) const;
  void recompute(Candidate& candidate) const;
  std::vector<double> project_out(std::vector<double>& vector, int64_t count) const;

  double edge_penalty(int32_t parent) const;
  bool may_add(int32_t parent, int64_t columns) const;
  bool cannot_pay(double part, int64_t columns, double edges) const;
  double least() const;
  double factored_loss(const Matrix& lower, int64_t outputs) const;
  Quick quick(Matrix& left, int64_t columns, double edges) const;
  void offer(std::vector<Change>& changes, Change change, Matrix& block, Matrix& moved,
             double sign, double edges) const;

  void removals(const Matrix& whitening, std::vector<Change>& changes) const;
  void line_additions(const Matrix& whitening, std::vector<Change>& changes) const;
  void block_additions(std::vector<Change>& changes) const;

  const Problem& problem_;
  const Fit& fit_;
  const Node& node_;
  int64_t row_set_;
  const double* gram_;
  int64_t size_, width_;  // the columns, and the child's features
  double rows_, edges_ = 0;
  Matrix lower_;     // the Cholesky factor of the columns' Gram matrix
  Matrix loadings_;  // (width, size): the child in the columns' orthonormal basis
  Matrix weights_;   // (width, size)
  Matrix left_;      // (width, width): the residuals' covariance
  Matrix alone_;     // the Cholesky factor of that with no parents
  Quick now_;

  // Only where the Gram matrix has too few digits.
  bool columns_are_distinct_;
  mutable Matrix basis_;
  mutable std::vector<double> residual_;
};

}  // namespace torchlingam
