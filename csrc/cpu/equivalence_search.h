// Greedy equivalence search with the Gaussian BIC.
#pragma once

#include <cstdint>

#include "team.h"

namespace torchlingam {

// See torchlingam/ops/equivalence_search.py.
void equivalence_search(const Team& team, const double* factor, int64_t variables, int64_t rank,
                        int64_t rows, double edge_cost, const bool* required, const bool* forbidden,
                        bool* pattern);

}  // namespace torchlingam
