// A first order, a layer at a time, with each residual on a few chosen parents.
#pragma once

#include "parent_sets.h"

namespace torchlingam {

std::vector<int32_t> layered_start(const Problem& problem, ParentSets& sets, const Team& team);

}  // namespace torchlingam
