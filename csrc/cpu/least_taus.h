// One round of Wang and Drton's search, from cached moments. See torchlingam/ops/least_taus.py.
#pragma once

#include "team.h"

namespace torchlingam {

struct Moments {
  const double* second;  // (variables, variables)
  const double* higher;  // (products, variables): of each product of power - 1 variables, with each
  int64_t variables, power;
};

// Lowers least[child, u] for every largest set of `possible` parents that holds `last`, if that is
// not negative. `possible` and `least` are the child's own rows.
void least_taus(const Moments& moments, int64_t child, const bool* possible, const bool* remaining,
                int64_t last, int64_t in_degree, double* least, const Team& team);

}  // namespace torchlingam
