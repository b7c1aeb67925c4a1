// The products that a pass over a table is made of. See torchlingam/ops/products.py.
#pragma once

#include "kernels.h"
#include "team.h"

namespace torchlingam {

// `scaling` and `totals` are (2, variables). With no scaling, the block is taken as it is.
void add_moments(const Team& team, Strided block, const double* scaling, double* totals,
                 double* gram);

void add_products(const Team& team, const double* columns, int64_t variables, int64_t rows,
                  int64_t stride, double* gram);

// `out` is (2, rows), of which the second half needs a `lower`.
template <class Real>
void row_lengths(const Team& team, Strided block, const double* scaling, const Real* lower,
                 double* out);

}  // namespace torchlingam
