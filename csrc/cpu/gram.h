// Exact sums over two Gaussian Gram matrices, which are never stored. See torchlingam/ops/gram.py.
#pragma once

#include "kernels.h"
#include "team.h"

namespace torchlingam {

// row_sums is (2, rows); products holds the sums of K * L, K * K and L * L.
void gram_sums(const Points<double>& x, const Points<double>& y, double* row_sums, double* products,
               const Team& team);

// gradient[c, s] = sum over t of K[s, t] (L[s, t] - offsets[s] - offsets[t]) (x[c, t] - x[c, s])
void gram_gradient(const Points<double>& x, const Points<double>& y, const double* offsets,
                   double* gradient, const Team& team);

}  // namespace torchlingam
