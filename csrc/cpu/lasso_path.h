// The weighted lasso by homotopy, on a triangular factor of the data.
#pragma once

#include <cstdint>

#include "team.h"

namespace torchlingam {

// Minimises |y - X b|^2 / 2 + penalty * sum_j weights[j] |b_j|. y is row `target` of the factor
// and X is the rows before it. See torchlingam/ops/lasso_path.py.
struct LassoProblem {
  const double* factor;  // (variables, rank), lower triangular
  const double* gram;    // its rows' products, or null if it is not square and well conditioned
  int64_t rank, target;
  const double* weights;  // zero leaves a predictor unpenalised; infinity leaves it out
};

// Writes the solution at the first knot with the least |y - X b|^2 + edge_cost * |b|_0.
void lasso_select(const LassoProblem& problem, double edge_cost, double* coefficients,
                  const Team& team);

// Writes the solution at each of `count` falling penalties, `stride` apart.
void lasso_at(const LassoProblem& problem, const double* penalties, int64_t count,
              double* coefficients, int64_t stride, const Team& team);

// Solves (X'X) out = right on the `active` rows of the factor.
void active_solve(const double* factor, int64_t variables, int64_t rank, const bool* active,
                  const double* right, double* out);

}  // namespace torchlingam
