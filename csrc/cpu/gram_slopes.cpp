#include "gram_slopes.h"

#include <limits>

#include "search/matrix.h"

namespace torchlingam {

void gram_slopes(const Team& team, const double* gram, int64_t features, const int64_t* targets,
                 const int64_t* terms, const int64_t* ends, int64_t fits, double ridge,
                 double* out) {
  const int64_t usual = fits ? ends[fits - 1] / fits + 1 : 0;
  team.for_each(fits, usual * usual * usual, [&](int64_t fit) {
    const int64_t begin = fit ? ends[fit - 1] : 0, count = ends[fit] - begin;
    Matrix lower(count, count);
    for (int64_t i = 0; i < count; ++i) {
      const double* row = gram + terms[begin + i] * features;
      for (int64_t j = 0; j <= i; ++j) lower[i][j] = row[terms[begin + j]];
      lower[i][i] += ridge, out[begin + i] = row[targets[begin]];
    }
    lower.factorise(std::numeric_limits<double>::min());
    lower.solve(out + begin), lower.solve_transposed(out + begin);
  });
}

}  // namespace torchlingam
