// Many small least-squares fits from one Gram matrix. See torchlingam/ops/gram_slopes.py.
#pragma once

#include "team.h"

namespace torchlingam {

void gram_slopes(const Team& team, const double* gram, int64_t features, const int64_t* targets,
                 const int64_t* terms, const int64_t* ends, int64_t fits, double ridge,
                 double* out);

}  // namespace torchlingam
