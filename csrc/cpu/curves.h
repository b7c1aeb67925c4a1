// Functions of columns, from their values at knots. See torchlingam/ops/curve_values.py.
#pragma once

#include "team.h"

namespace torchlingam {

void curve_values(const Team& team, const double* knots, const double* values,
                  const double* columns, const int64_t* firsts, int64_t variables,
                  int64_t functions, int64_t count, int64_t rows, double* out);

}  // namespace torchlingam
