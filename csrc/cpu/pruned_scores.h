// DirectLiNGAM's scores, evaluated only as far as is needed to find the least.
#pragma once

#include "entropy.h"

namespace torchlingam {

// See torchlingam/ops/pruned_scores.py. Returns the number of pairs evaluated.
int64_t pruned_scores(const Residuals& residuals, const double* entropies, const bool* remaining,
                      const bool* candidates, float* last_penalties, double margin, double* scores,
                      const Team& team);

}  // namespace torchlingam
