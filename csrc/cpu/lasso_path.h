// The weighted lasso by homotopy, on a triangular factor of the data.
#pragma once

#include <cstdint>

#include "team.h"

namespace torchlingam {

// Minimises |y - X b|^2 / 2 + penalty * sum_j weights[j] |b_j|. X is the first `predictors` rows of
// the factor and y is the next. See torchlingam/ops/lasso_path.py.
struct LassoProblem {
  const double* factor;  // (variables, rank), lower triangular
  int64_t rank, predictors;
  const double* weights;  // zero leaves a predictor unpenalised; infinity leaves it out
};

// Writes the solution at the first knot with the least |y - X b|^2 + edge_cost * |b|_0.
void lasso_select(const LassoProblem& problem, double edge_cost, double* coefficients,
                  const Team& team);

}  // namespace torchlingam
