// Local search over causal orders. See torchlingam/ops/likelihood_search.py.
#pragma once

#include "parent_sets.h"
#include "team.h"

namespace torchlingam {

// Improves `order` in place and marks parents[child, parent]. before[i, j] keeps j ahead of i.
void likelihood_search(const SearchData& data, const bool* before, int64_t kicks, int64_t* order,
                       bool* parents, const Team& team);

}  // namespace torchlingam
