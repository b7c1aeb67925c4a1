#include "curves.h"

#include <limits>

namespace torchlingam {
namespace {

constexpr int64_t kTile = 512;

}  // namespace

void curve_values(const Team& team, const double* knots, const double* values,
                  const double* columns, const int64_t* firsts, int64_t variables,
                  int64_t functions, int64_t count, int64_t rows, double* out) {
  const int64_t tiles = (rows + kTile - 1) / kTile;
  team.for_each(variables * tiles, kTile * (functions + 8), [&](int64_t task) {
    const int64_t variable = task / tiles, begin = task % tiles * kTile;
    const int64_t size = std::min(kTile, rows - begin);
    const double *own = knots + variable * count, *x = columns + variable * rows + begin;
    // All rows bisect in step, so that no branch depends on a value.
    int32_t span[kTile] = {};
    for (int32_t left = count - 1; left > 1; left -= left / 2)
      for (int64_t i = 0; i < size; ++i) span[i] += (own[span[i] + left / 2] <= x[i]) * (left / 2);
    double share[kTile];
    for (int64_t i = 0; i < size; ++i)
      share[i] = (x[i] - own[span[i]]) /
                 std::max(own[span[i] + 1] - own[span[i]], std::numeric_limits<double>::min());
    for (int64_t f = 0; f < functions; ++f) {
      const double* at = values + (variable * functions + f) * count;
      double* __restrict to = out + (firsts[variable] + f) * rows + begin;
      for (int64_t i = 0; i < size; ++i)
        to[i] = at[span[i]] + share[i] * (at[span[i] + 1] - at[span[i]]);
    }
  });
}

}  // namespace torchlingam
