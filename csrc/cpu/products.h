// The two products that a pass over a table is made of. See torchlingam/ops/products.py.
#pragma once

#include "team.h"

namespace torchlingam {

void add_products(const Team& team, const double* block, int64_t variables, int64_t rows,
                  int64_t variable_step, int64_t row_step, double* gram);

template <class Real>
void whitened_squares(const Team& team, const double* block, int64_t variables, int64_t rows,
                      int64_t variable_step, int64_t row_step, const Real* lower, double* out);

}  // namespace torchlingam
