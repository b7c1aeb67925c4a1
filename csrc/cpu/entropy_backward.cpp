#include "entropy_backward.h"

#include <vector>

namespace torchlingam {
namespace {

constexpr int64_t kTileRows = 256;

// Threads split the rows, so each pair is met once and no two write to one place. The split is
// fixed, so the thread count cannot change a result.
constexpr int64_t kMostShares = 16;

Contrasts per_row(const Contrasts& weights, int64_t rows) {
  return {weights.log_cosh / rows, weights.odd / rows};
}

}  // namespace

void contrasts_backward(const double* columns, int64_t variables, int64_t rows,
                        const Contrasts* weights, double* gradient, const Team& team) {
  const EntropyKernels& table = *kernels().entropy;
  const int64_t tiles = (rows + 16 * kTileRows - 1) / (16 * kTileRows);
  team.for_each(variables * tiles, std::min(rows, 16 * kTileRows), [&](int64_t task) {
    const int64_t i = task / tiles, row = task % tiles * 16 * kTileRows;
    table.column_backward(columns + i * rows + row, std::min(16 * kTileRows, rows - row),
                          per_row(weights[i], rows), gradient + i * rows + row);
  });
}

void pair_contrasts_backward(const Residuals& residuals, const Contrasts* weights, double* gradient,
                             double* by_slope, const Team& team) {
  const EntropyKernels& table = *kernels().entropy;
  const int64_t variables = residuals.variables, rows = residuals.rows;
  const int64_t shares = std::min(kMostShares, (rows + kTileRows - 1) / kTileRows);
  std::vector<Projection> projections(variables);
  std::vector<double> partial(shares * variables);
  for (int64_t i = 0; i + 1 < variables; ++i) {
    for (int64_t j = i + 1; j < variables; ++j) projections[j] = project(residuals, i, j);
    std::fill(partial.begin(), partial.end(), 0);
    team.for_each(shares, (variables - i) * rows / shares * 4, [&](int64_t share) {
      for (int64_t row = share * kTileRows; row < rows; row += shares * kTileRows) {
        for (int64_t j = i + 1; j < variables; ++j) {
          const Contrasts both[2] = {per_row(weights[i * variables + j], rows),
                                     per_row(weights[j * variables + i], rows)};
          const int64_t x = i * rows + row, y = j * rows + row;
          partial[share * variables + j] += table.pair_backward(
              residuals.columns + x, residuals.columns + y, std::min(kTileRows, rows - row),
              projections[j], both, gradient + x, gradient + y);
        }
      }
    });
    for (int64_t k = 0; k < shares * variables; ++k)
      by_slope[i * variables + k % variables] += partial[k];
  }
}

}  // namespace torchlingam
