// Entropies of standardised columns and of their pairwise residuals.
#pragma once

#include <cstdint>

#include "kernels.h"
#include "team.h"

namespace torchlingam {

// Standardised variables, one to a row of each array. See torchlingam/ops/residuals.py.
struct Residuals {
  double* columns;   // (variables, rows)
  float* columns32;  // the same in float, or null to compute in double throughout
  double* factor;    // (variables, rank): unit vectors whose inner products are the correlations
  int64_t variables, rows, rank;

  Residuals slice(int64_t first, int64_t count) const {
    return {columns + first * rows,
            columns32 ? columns32 + first * rows : nullptr,
            factor + first * rank,
            count,
            rows,
            rank};
  }
};

Projection project(const Residuals& residuals, int64_t i, int64_t j);

template <class Real>
void contrasts(const Real* columns, int64_t variables, int64_t rows, Contrasts* out,
               const Team& team);

// For pairs[p] = (i, j), out[p] = the contrasts of i's residual on j and of j's residual on i.
void pair_contrasts(const Residuals& residuals, const int64_t* pairs, int64_t count, Contrasts* out,
                    const Team& team);

// Takes `chosen` out of `remaining`, regresses it out of the rest and renews their entropies.
void deflate(const Residuals& residuals, double* entropies, bool* remaining, int64_t chosen,
             const Team& team);

}  // namespace torchlingam
