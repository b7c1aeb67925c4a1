// Each column while it is in cache. See torchlingam/ops/shapes.py.
#pragma once

#include <cmath>

#include "kernels.h"
#include "team.h"

namespace torchlingam {

inline void kurtosis(const Team& team, const float* columns, int64_t count, int64_t rows,
                     float* out) {
  team.for_each(count, rows / 8, [&](int64_t i) {
    const Powers found = kernels().floats->powers(columns + i * rows, 0, rows);
    out[i] = found.square > 0 ? found.fourth / (found.square * found.square) : 0;
  });
}

inline void to_unit_variance(float* x, int64_t rows) {
  const FloatKernels& floats = *kernels().floats;
  const float mean = x[0] + floats.powers(x, x[0], rows).mean;  // exact for a constant
  floats.scale(x, mean, 1 / std::max(std::sqrt(floats.powers(x, mean, rows).square), 1e-12), rows);
}

inline void unit_variance(const Team& team, float* columns, int64_t count, int64_t rows) {
  team.for_each(count, rows / 4, [&](int64_t i) { to_unit_variance(columns + i * rows, rows); });
}

inline void squashed(const Team& team, const float* columns, int64_t count, int64_t rows,
                     float* out) {
  const FloatKernels& floats = *kernels().floats;
  team.for_each(count, rows, [&](int64_t i) {
    const float* x = columns + i * rows;
    const float mean = floats.powers(x, 0, rows).mean;
    const float rescale = 1 / (2 * floats.powers(x, mean, rows).magnitude + 1e-30);
    floats.tanh(out + i * rows, x, mean, rescale, rows);
    to_unit_variance(out + i * rows, rows);
  });
}

}  // namespace torchlingam
