// Each column while it is in cache. See torchlingam/ops/shapes.py.
#pragma once

#include <cmath>

#include "kernels.h"
#include "search/matrix.h"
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
    const float mean = floats.mean(x, rows);
    const float rescale = 1 / (2 * floats.powers(x, mean, rows).magnitude + 1e-30);
    floats.tanh(out + i * rows, x, mean, rescale, rows);
    to_unit_variance(out + i * rows, rows);
  });
}

inline void noise_features(const Team& team, const float* residuals, int64_t count, int64_t rows,
                           float* features, float* slopes) {
  const FloatKernels& floats = *kernels().floats;
  team.for_each(count, 2 * rows, [&](int64_t i) {
    const float* x = residuals + i * rows;
    float *line = features + 3 * i * rows, *bounded = line + rows, *square = bounded + rows;
    const float rescale = 1 / (std::sqrt(floats.powers(x, 0, rows).square) + 1e-12);
    floats.tanh(bounded, x, 0, rescale, rows);
    floats.combine(line, &x, &rescale, 1, rows), floats.multiply(square, bounded, bounded, rows);
    const Powers found = floats.powers(bounded, 0, rows);
    const double means[] = {floats.mean(line, rows), found.mean, found.square};
    double slope[] = {1, 1 - found.square,
                      2 * (found.mean - floats.mean_product(bounded, square, rows))};
    float* const own[] = {line, bounded, square};
    Matrix gram(3, 3);
    for (int a = 0; a < 3; ++a) {
      floats.scale(own[a], means[a], 1, rows);
      for (int b = 0; b <= a; ++b)
        gram[a][b] = floats.mean_product(own[a], own[b], rows) + 1e-5 * (a == b);
    }
    gram.factorise(1e-5), gram.solve(slope);
    const Matrix white = gram.inverse();
    for (int a = 2; a >= 0; --a) {
      const SmallVector<float, 3> weights(white[a], white[a] + 3);
      floats.combine(own[a], own, weights.begin(), a + 1, rows);
      slopes[3 * i + a] = slope[a] * rescale;
    }
  });
}

}  // namespace torchlingam
