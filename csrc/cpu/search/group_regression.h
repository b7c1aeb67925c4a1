// A regression on lines in which each group has weights and a noise scale of its own.
#pragma once

#include "problem.h"

namespace torchlingam {

// The fit gets no weights, so its scorer must find each group's.
void describe_in_groups(const Problem& problem, Fit& fit);

std::vector<Change> changes_in_groups(const Problem& problem, const Fit& fit);

}  // namespace torchlingam
