// Some rows and columns of a matrix. See torchlingam/ops/picked.py.
#pragma once

#include "team.h"

namespace torchlingam {

inline void picked(const Team& team, const double* matrix, int64_t width, const int64_t* rows,
                   int64_t row_count, const int64_t* columns, int64_t column_count, double* out) {
  team.for_each(row_count, column_count, [&](int64_t i) {
    const double* from = matrix + rows[i] * width;
    // Reading a row in turn is quick, and leaves it in cache for the scattered reads.
    if (32 * column_count > width)
      for (int64_t at = 0; at < width; at += 8) __builtin_prefetch(from + at);
    for (int64_t j = 0; j < column_count; ++j) out[i * column_count + j] = from[columns[j]];
  });
}

}  // namespace torchlingam
