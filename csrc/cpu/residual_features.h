// The HSIC features of residuals. torchlingam/independence/dependence.py has the same steps, and
// the reasons for the constants.
#pragma once

#include "team.h"

namespace torchlingam {

// `quantiles` is (members, count). The factors are (members, max_rank, rows), and the covariances
// (members, max_rank, max_rank). A factor is not written past its rank, and a covariance is zero.
// The summaries are those of `Features`.
void residual_features(const Team& team, const double* residuals, const double* quantiles,
                       int64_t members, int64_t rows, int64_t count, int64_t max_rank,
                       double tolerance, float* factors, int64_t* ranks, double* covariances,
                       double* summaries);

}  // namespace torchlingam
