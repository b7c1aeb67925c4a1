#include "entropy.h"

#include <array>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "kernels.h"

namespace torchlingam {
namespace {

// Rows are summed in fixed segments, so the thread count cannot change a result.
constexpr int64_t kSegmentRows = 8192;
constexpr int64_t kTasksAtOnce = 1 << 18;

// kernel(item, first_row, rows, sums) fills `Width` sums; out[item] gets their means.
// Tasks run segment by segment, so the items share the rows that are in cache.
template <int Width, class Kernel>
void means_over_segments(int64_t items, int64_t rows, Contrasts* out, const Team& team,
                         Kernel kernel) {
  const int64_t segments = (rows + kSegmentRows - 1) / kSegmentRows;
  const int64_t group = kTasksAtOnce / std::max<int64_t>(segments, 1) + 1;
  std::vector<std::array<Contrasts, Width>> sums(std::min(group, items) * segments);
  for (int64_t first = 0; first < items; first += group) {
    const int64_t count = std::min(group, items - first);
    team.for_each(count * segments, std::min(rows, kSegmentRows) * Width, [&](int64_t task) {
      const int64_t row = task / count * kSegmentRows;
      kernel(first + task % count, row, std::min(kSegmentRows, rows - row), sums[task].data());
    });
    for (int64_t item = 0; item < count; ++item) {
      for (int side = 0; side < Width; ++side) {
        Contrasts total{0, 0};
        for (int64_t segment = 0; segment < segments; ++segment) {
          total.log_cosh += sums[segment * count + item][side].log_cosh;
          total.odd += sums[segment * count + item][side].odd;
        }
        out[(first + item) * Width + side] = {total.log_cosh / rows, total.odd / rows};
      }
    }
  }
}

}  // namespace

Projection project(const Residuals& residuals, int64_t i, int64_t j) {
  const VectorKernels& vector = *kernels().vector;
  const double* x = residuals.factor + i * residuals.rank;
  const double* y = residuals.factor + j * residuals.rank;
  const double slope = vector.dot(x, y, residuals.rank);
  // 1 - slope^2 cancels for a nearly collinear pair; the residual's own length does not.
  const double share = 1 - slope * slope;
  if (share >= kFloatResidualShare) return {slope, reciprocal_root(share)};
  return {slope, reciprocal_root(vector.residual_square(x, y, slope, residuals.rank))};
}

template <class Real>
void contrasts(const Real* columns, int64_t variables, int64_t rows, Contrasts* out,
               const Team& team) {
  const EntropyKernels& table = *kernels().entropy;
  const auto kernel = [&](int64_t i, int64_t row, int64_t count, Contrasts* sums) {
    if constexpr (sizeof(Real) == sizeof(float))
      table.column_float(columns + i * rows + row, count, sums);
    else
      table.column_double(columns + i * rows + row, count, sums);
  };
  means_over_segments<1>(variables, rows, out, team, kernel);
}

template void contrasts(const float*, int64_t, int64_t, Contrasts*, const Team&);
template void contrasts(const double*, int64_t, int64_t, Contrasts*, const Team&);

void pair_contrasts(const Residuals& residuals, const int64_t* pairs, int64_t count, Contrasts* out,
                    const Team& team) {
  for (int64_t k = 0; k < 2 * count; ++k)
    if (pairs[k] < 0 || pairs[k] >= residuals.variables)
      throw std::out_of_range("a pair names a variable that does not exist");

  const EntropyKernels& table = *kernels().entropy;
  const auto kernel = [&](int64_t p, int64_t row, int64_t rows, Contrasts* sums) {
    const Projection projection = project(residuals, pairs[2 * p], pairs[2 * p + 1]);
    const int64_t x = pairs[2 * p] * residuals.rows + row;
    const int64_t y = pairs[2 * p + 1] * residuals.rows + row;
    if (residuals.columns32 && float_suffices(projection))
      table.pair_float(residuals.columns32 + x, residuals.columns32 + y, rows, projection, sums);
    else
      table.pair_double(residuals.columns + x, residuals.columns + y, rows, projection, sums);
  };
  means_over_segments<2>(count, residuals.rows, out, team, kernel);
}

void deflate(const Residuals& residuals, double* entropies, bool* remaining, int64_t chosen,
             const Team& team) {
  if (chosen < 0 || chosen >= residuals.variables)
    throw std::out_of_range("the chosen variable does not exist");
  remaining[chosen] = false;
  std::vector<int64_t> targets;
  for (int64_t i = 0; i < residuals.variables; ++i)
    if (remaining[i]) targets.push_back(i);
  const int64_t count = targets.size(), rank = residuals.rank, rows = residuals.rows;

  const VectorKernels& vector = *kernels().vector;
  const double* cause = residuals.factor + chosen * rank;
  std::vector<Projection> projections(count);
  team.for_each(count, rank, [&](int64_t t) {
    double* target = residuals.factor + targets[t] * rank;
    const double slope = vector.dot(target, cause, rank);
    vector.add_scaled(target, cause, -slope, rank);
    const double rescale = reciprocal_root(vector.dot(target, target, rank));
    for (int64_t k = 0; k < rank; ++k) target[k] *= rescale;
    projections[t] = {slope, rescale};
  });

  const EntropyKernels& table = *kernels().entropy;
  std::vector<Contrasts> renewed(count);
  const auto kernel = [&](int64_t t, int64_t row, int64_t length, Contrasts* sums) {
    const int64_t x = targets[t] * rows + row;
    table.deflate(residuals.columns + x, residuals.columns32 + x,
                  residuals.columns + chosen * rows + row, length, projections[t], sums);
  };
  means_over_segments<1>(count, rows, renewed.data(), team, kernel);
  for (int64_t t = 0; t < count; ++t) entropies[targets[t]] = entropy_from(renewed[t]);
}

}  // namespace torchlingam
