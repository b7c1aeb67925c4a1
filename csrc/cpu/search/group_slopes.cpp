// Slopes that differ between groups. torchlingam/ops/group_slopes.py has the same steps.
#include <numeric>

#include "matrix.h"
#include "node_losses.h"

namespace torchlingam {
namespace {

// The factor of the `chosen` lines' sums of squares in one group, and their slopes.
Matrix solved(const Matrix& sums, const std::vector<int64_t>& chosen, double* slopes) {
  const int64_t count = chosen.size();
  Matrix lower(count, count);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j <= i; ++j) lower[i][j] = sums[chosen[i]][chosen[j]] + (i == j);
    slopes[i] = sums[sums.rows() - 1][chosen[i]];
  }
  lower.factorise(1);
  lower.solve(slopes), lower.solve_transposed(slopes);
  return lower;
}

}  // namespace

double remove_group_slopes(float* residual, JobRows& rows, const std::vector<int64_t>& lines,
                           Block contrasts, double penalty) {
  const int64_t size = rows.size(), count = lines.size(), groups = contrasts.width + 1;
  if (count == 0 || groups == 1) return 0;
  std::vector<const float*> features = rows.floats(lines);
  features.push_back(residual);

  std::vector<Matrix> sums(groups, Matrix(count + 1, count + 1));
  for (int64_t i = 0; i <= count; ++i) {
    const std::vector<double> with_residual = rows.sums_by_group<float>(features[i], residual);
    for (int64_t j = i; j <= count; ++j) {
      const double* own = j < count ? rows.products(lines[i], lines[j], true) : &with_residual[0];
      for (int64_t g = 0; g < groups; ++g) sums[g][j][i] = own[g];
    }
  }

  std::vector<int64_t> all(count), varied;
  std::iota(all.begin(), all.end(), 0);
  Matrix changes(groups, count);
  Matrix precisions(groups, count);
  std::vector<double> dual;
  double left = 0;
  for (int64_t g = 0; g < groups; ++g) {
    const Matrix lower = solved(sums[g], all, changes[g]);
    left += sums[g][count][count] - short_dot(changes[g], sums[g][count], count);
    for (int64_t k = 0; k < count; ++k) {
      dual.assign(count, 0), dual[k] = 1;
      lower.solve(dual.data());
      precisions[g][k] = 1 / short_dot(dual.data(), dual.data(), count);
    }
  }
  std::vector<double> common(count, 0);
  for (int64_t k = 0; k < count; ++k) {
    double total = 0, worth = 0;
    for (int64_t g = 0; g < groups; ++g)
      total += precisions[g][k], common[k] += precisions[g][k] * changes[g][k];
    common[k] /= total;
    for (int64_t g = 0; g < groups; ++g)
      worth += precisions[g][k] * std::pow(changes[g][k] - common[k], 2);
    if (worth > left * std::expm1(2 * penalty * contrasts.width))
      varied.push_back(k), common[k] = 0;
  }
  if (varied.empty()) return 0;

  for (int64_t g = 0; g < groups; ++g) {
    for (int64_t k : varied)
      for (int64_t j = 0; j < count; ++j)
        sums[g][count][k] -= sums[g][std::max(j, k)][std::min(j, k)] * common[j];
    solved(sums[g], varied, changes[g]);
  }
  for (double& slope : common) slope = -slope;
  common.push_back(1), rows.combine(residual, features, common.data());
  const int32_t* group = rows.groups().data();
  for (size_t k = 0; k < varied.size(); ++k)
    for (int64_t row = 0; row < size; ++row)
      residual[row] -= changes[group[row]][k] * features[varied[k]][row];
  return penalty * contrasts.width * varied.size();
}

}  // namespace torchlingam
