#include "parent_sets.h"

#include <algorithm>
#include <cmath>

#include "active_set.h"

namespace torchlingam {
namespace {

constexpr int64_t kMostKnownBytes = int64_t{1} << 28;

// With fewer rows than this to a parent, stepwise selection runs away on noise.
constexpr int64_t kRowsPerParent = 4;

// Below this, one minus the explained share has too few digits left.
constexpr double kLeastSafeShare = 1e-8;

}  // namespace

bool Fit::has(int32_t parent) const {
  return std::binary_search(parents.begin(), parents.end(), parent);
}

ParentSets::ParentSets(const SearchData& data)
    : data_(data), candidates_(data.variables), known_(data.variables), residual_(data.rows) {
  for (int32_t child = 0; child < data.variables; ++child)
    for (int32_t j = 0; j < data.variables; ++j)
      if (j != child && data.candidates[child * data.variables + j])
        candidates_[child].push_back(j);
}

FitPointer ParentSets::with(const Fit& fit, int32_t parent) {
  std::vector<int32_t> parents = fit.parents;
  parents.insert(std::lower_bound(parents.begin(), parents.end(), parent), parent);
  return find(fit.child, std::move(parents));
}

FitPointer ParentSets::without(const Fit& fit, int32_t parent) {
  std::vector<int32_t> parents = fit.parents;
  parents.erase(std::lower_bound(parents.begin(), parents.end(), parent));
  return find(fit.child, std::move(parents));
}

FitPointer ParentSets::find(int32_t child, std::vector<int32_t> parents) {
  if (const auto found = known_[child].find(parents); found != known_[child].end())
    return found->second;
  if (known_bytes_ > kMostKnownBytes) {
    for (auto& fits : known_) fits.clear();
    known_bytes_ = 0;
  }
  FitPointer fit = solve(child, parents);
  known_bytes_ += 300 + 16 * parents.size() + 4 * fit->additions.size();
  return known_[child][std::move(parents)] = fit;
}

FitPointer ParentSets::solve(int32_t child, std::vector<int32_t> parents) const {
  const VectorKernels& vector = *kernels().vector;
  const int64_t rank = data_.rank;
  const auto row = [&](int32_t j) { return data_.factor + j * rank; };
  Fit fit{child, std::move(parents), {}, 0, -1, {}, std::nan("")};

  ActiveSet model(rank);
  for (int32_t parent : fit.parents)
    if (!model.add(row(parent), rank)) {
      fit.removal = parent;
      return std::make_shared<Fit>(std::move(fit));
    }
  std::vector<double> residual(row(child), row(child) + rank);
  fit.weights = model.solve(model.project_out(residual.data()));
  fit.variance = vector.dot(residual.data(), residual.data(), rank);

  // An edge pays for itself if it divides the variance by more than this.
  const double ratio = std::exp(2 * data_.edge_cost / data_.rows);
  double least_loss = fit.variance * (ratio - 1);
  for (int64_t k = 0; k < model.size(); ++k) {
    std::vector<double> unit(model.size(), 0);
    unit[k] = 1;
    unit = model.solve_transposed(std::move(unit));
    const double inflation = vector.dot(unit.data(), unit.data(), model.size());
    const double loss = fit.weights[k] * fit.weights[k] / inflation;
    if (loss < least_loss) least_loss = loss, fit.removal = fit.parents[k];
  }

  std::vector<std::pair<double, int32_t>> gains;
  if ((model.size() + 1) * kRowsPerParent <= data_.rows) {
    for (int32_t j : candidates_[child]) {
      if (fit.has(j)) continue;
      double novel = 1;
      for (int64_t k = 0; k < model.size(); ++k)
        novel -= std::pow(vector.dot(model.basis(k), row(j), rank), 2);
      if (novel < kLeastSafeShare) {
        std::vector<double> left(row(j), row(j) + rank);
        model.project_out(left.data());
        novel = vector.dot(left.data(), left.data(), rank);
      }
      const double gain = std::pow(vector.dot(residual.data(), row(j), rank), 2) / novel;
      if (gain > fit.variance * (1 - 1 / ratio)) gains.emplace_back(-gain, j);
    }
  }
  std::sort(gains.begin(), gains.end());
  fit.additions.reserve(gains.size());
  for (const auto& gain : gains) fit.additions.push_back(gain.second);
  return std::make_shared<Fit>(std::move(fit));
}

double ParentSets::score(const Fit& fit) {
  if (!std::isnan(fit.score)) return fit.score;
  // An exact fit, which more variables than rows allow, is no model of noise.
  if (!(fit.variance > 1e-30)) return fit.score = 1e3 * data_.rows;
  const VectorKernels& vector = *kernels().vector;
  const int64_t rows = data_.rows;
  const double rescale = 1 / std::sqrt(fit.variance);
  std::fill(residual_.begin(), residual_.end(), 0);
  vector.add_scaled(residual_.data(), data_.columns + fit.child * rows, rescale, rows);
  for (size_t k = 0; k < fit.parents.size(); ++k)
    vector.add_scaled(residual_.data(), data_.columns + fit.parents[k] * rows,
                      -fit.weights[k] * rescale, rows);
  Contrasts sums;
  kernels().entropy->column_double(residual_.data(), rows, &sums);
  const double entropy = entropy_from({sums.log_cosh / rows, sums.odd / rows});
  return fit.score = rows * (entropy - std::log(rescale)) + data_.edge_cost * fit.parents.size();
}

}  // namespace torchlingam
