// The decisions along a lasso path. Between knots, coefficients are fit - penalty * shrink and the
// residual is residual + penalty * drift.
#pragma once

#include "portable.h"

namespace torchlingam {

// Paths have about one knot a predictor. The cap only ends a cycle among exact ties.
inline constexpr int64_t kKnotsPerPredictor = 50;

// A column with less than this share of its length outside the model is already in its span.
inline constexpr double kRoundingShare = 1e-15;

// Only motion towards a boundary counts, so the predictor that has just moved cannot move back.
// Both return the penalty at which the event comes, or zero if it never does.
TORCHLINGAM_SCALAR double leaving_penalty(double pull, double fit, double shrink) {
  return pull * shrink < 0 ? fit / shrink : 0;
}

TORCHLINGAM_SCALAR double entering_penalty(double weight, double with_residual, double with_drift) {
  const double slack = weight - (with_residual < 0 ? -with_drift : with_drift);
  return slack > 0 ? fabs(with_residual) / slack : 0;
}

// Past 256 predictors, a path that has lost 16 edges' worth since its best knot is given up. The
// exact rule would follow it through hundreds of knots of noise.
TORCHLINGAM_SCALAR bool out_of_patience(int64_t predictors, double loss, double edge_cost) {
  return predictors > 256 && loss > 16 * edge_cost;
}

}  // namespace torchlingam
