// Pivoted Cholesky of a Gaussian Gram matrix. See torchlingam/ops/gram_factor.py.
#pragma once

#include "kernels.h"
#include "team.h"

namespace torchlingam {

// Fills the first rows of `factor`, (max_rank, rows), and returns how many. `remainder` gets the
// largest diagonal entry that they leave unexplained, and `pivots`, if given, each one's row.
template <class Real>
int64_t gram_factor(const Points<Real>& points, int64_t max_rank, double tolerance, Real* factor,
                    double* remainder, const Team& team, int64_t* pivots = nullptr);

}  // namespace torchlingam
