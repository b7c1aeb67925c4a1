// Gradients of the mean contrasts, given a weight on each. See torchlingam/ops/contrasts.py.
#pragma once

#include "entropy.h"

namespace torchlingam {

void contrasts_backward(const double* columns, int64_t variables, int64_t rows,
                        const Contrasts* weights, double* gradient, const Team& team);

// weights[i, j] is for the residual of i on j. `gradient` holds the slopes fixed; by_slope[i, j]
// gets the derivative with respect to the pair's slope, for i < j. Both must start at zero.
void pair_contrasts_backward(const Residuals& residuals, const Contrasts* weights, double* gradient,
                             double* by_slope, const Team& team);

}  // namespace torchlingam
