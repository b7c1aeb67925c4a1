// Additive splines whose smoothness is chosen by REML. See torchlingam/ops/smoothed_fits.py.
#pragma once

#include "team.h"

namespace torchlingam {

void smoothed_fits(const Team& team, const double* grams, const double* projections,
                   const double* roughness, const bool* used, int64_t fits, int64_t terms,
                   int64_t width, int64_t rows, double* weights, double* variances);

}  // namespace torchlingam
