// A sparse matrix times a dense one. See torchlingam/ops/row_sums.py.
#pragma once

#include <vector>

#include "kernels.h"
#include "team.h"

namespace torchlingam {

inline void row_sums(const Team& team, const double* matrix, int64_t stride, int64_t width,
                     const int64_t* terms, const double* weights, const int64_t* borders,
                     int64_t sums, double* out) {
  std::vector<const double*> rows(borders[sums]);
  for (size_t k = 0; k < rows.size(); ++k) rows[k] = matrix + terms[k] * stride;
  team.for_each(sums, width / 4, [&](int64_t i) {
    kernels().score->combine(out + i * width, rows.data() + borders[i], weights + borders[i],
                             borders[i + 1] - borders[i], width);
  });
}

}  // namespace torchlingam
