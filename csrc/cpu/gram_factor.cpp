#include "gram_factor.h"

#include <cmath>
#include <vector>

namespace torchlingam {

template <class Real>
int64_t gram_factor(const Points<Real>& points, int64_t max_rank, double tolerance, Real* factor,
                    double* remainder, const Team& team, int64_t* pivots) {
  const GramKernels& table = *kernels().gram;
  const int64_t rows = points.rows, tiles = (rows + kGramTile - 1) / kGramTile;
  std::vector<Real> diagonal(rows, 1), largest(tiles), at_pivot(max_rank);
  FactorStep<Real> step{points, factor, diagonal.data(), at_pivot.data(), 0, 0, 1};
  for (*remainder = rows > 0; step.rank < max_rank && *remainder > tolerance; ++step.rank) {
    for (int64_t k = 0; k < step.rank; ++k) at_pivot[k] = factor[k * rows + step.pivot];
    if (pivots) pivots[step.rank] = step.pivot;
    step.scale = static_cast<Real>(1 / std::sqrt(*remainder));
    team.for_each(tiles, kGramTile * (step.rank + 8), [&](int64_t tile) {
      const int64_t begin = tile * kGramTile, count = std::min(kGramTile, rows - begin);
      if constexpr (sizeof(Real) == sizeof(float))
        largest[tile] = table.factor_float(step, begin, count);
      else
        largest[tile] = table.factor_double(step, begin, count);
    });
    const auto worst = std::max_element(largest.begin(), largest.end());
    const auto tile = diagonal.begin() + (worst - largest.begin()) * kGramTile;
    step.pivot = std::find(tile, diagonal.end() - 1, *worst) - diagonal.begin();
    *remainder = *worst;
  }
  return step.rank;
}

template int64_t gram_factor(const Points<float>&, int64_t, double, float*, double*, const Team&,
                             int64_t*);
template int64_t gram_factor(const Points<double>&, int64_t, double, double*, double*, const Team&,
                             int64_t*);

}  // namespace torchlingam
