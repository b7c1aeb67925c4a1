#include "node_losses.h"

#include "../kernels.h"
#include "../scratch.h"
#include "matrix.h"

namespace torchlingam {
namespace {

int64_t unpadded(const int64_t* values, int64_t most) {
  return std::find(values, values + most, -1) - values;
}

// `terms` and `weights` have the child first. A tight fit is summed in double, and then rounded.
Powers find_residual(float* out, JobRows& rows, const std::vector<int64_t>& terms,
                     const std::vector<double>& weights) {
  const int64_t size = rows.size(), count = terms.size();
  rows.combine(out, rows.floats(terms), weights.data());
  const Powers found = kernels().floats->powers(out, 0, size);
  if (found.variance() > kLeastFloatShare * short_dot(weights.data(), weights.data(), count))
    return found;
  const Scratch<double, Jobs> doubles(size);
  std::vector<const double*> features;
  for (int64_t term : terms) features.push_back(rows.feature(term));
  kernels().score->combine(doubles.data(), features.data(), weights.data(), count, size);
  const double mean = kernels().score->moments(doubles.data(), size).mean;
  kernels().score->standardise(out, doubles.data(), mean, 1, size);
  return kernels().floats->powers(out, 0, size);
}

double line_loss(float* residual, const Powers& powers, int64_t size) {
  Contrasts sums;
  kernels().floats->scale(residual, powers.mean, reciprocal_root(powers.variance()), size);
  kernels().entropy->column_float(residual, size, &sums);
  return entropy_from({sums.log_cosh / size, sums.odd / size});
}

double loss_of(const RowData& data, const Jobs& jobs, int64_t job, const Team& team) {
  const Node& child = data.nodes[jobs.children[job]];
  const int64_t* terms = jobs.terms + job * jobs.most_terms;
  const int64_t count = unpadded(terms, jobs.most_terms);
  JobRows rows(data, child);
  if (child.likelihood == kLevels)
    return levels_loss(data, child, rows, terms, count, jobs.outputs[job], team);

  thread_local std::vector<double> weights;
  thread_local std::vector<int64_t> numbers;
  numbers.assign(1, child.target), numbers.insert(numbers.end(), terms, terms + count);
  weights.assign(1, 1);
  for (int64_t k = 0; k < count; ++k) weights.push_back(-jobs.weights[job * jobs.most_terms + k]);
  const Scratch<float, Jobs> residual(rows.size());
  const Powers powers = find_residual(residual.data(), rows, numbers, weights);
  if (child.likelihood == kLine) return line_loss(residual.data(), powers, rows.size());

  std::vector<Block> spreads{data.groups}, numeric;
  std::vector<int64_t> lines;
  const int64_t* parents = jobs.parents + job * jobs.most_parents;
  for (int64_t k = 0, end = unpadded(parents, jobs.most_parents); k < end; ++k) {
    const Node& parent = data.nodes[parents[k]];
    spreads.push_back(parent.spread);
    if (parent.spread.width == 0) continue;
    if (!parent.nominal) numeric.push_back(parent.spread);
    if (!parent.nominal || parent.block.width == 1) lines.push_back(parent.block.first);
  }
  const double penalty = data.parameter_penalty * data.rows / rows.size();
  double paid = remove_group_slopes(residual.data(), rows, lines, data.groups, penalty);
  paid += remove_interaction(residual.data(), rows, numeric, 2 * penalty);
  if (child.own) paid += complete_residuals(residual.data(), rows, child);
  return paid + flexible_loss(residual.data(), rows, spreads, data.bandwidth, penalty);
}

}  // namespace

JobRows::JobRows(const RowData& data, const Node& child)
    : data_(data), row_set_(child.row_set), size_(data.rows) {
  if (!row_set_) return;
  const bool* mask = data.masks + (row_set_ - 1) * data.rows;
  places_.resize(data.rows), size_ = 0;
  for (int64_t row = 0; row < data.rows; ++row) places_[size_] = row, size_ += mask[row];
}

template <class Real>
const Real* JobRows::on_own_rows(const Real* whole, int64_t index, Copies<Real>& copies) const {
  if (!row_set_) return whole;
  const auto [copy, is_new] = copies.try_emplace(index, size_);
  for (int64_t k = 0; is_new && k < size_; ++k) copy->second[k] = whole[places_[k]];
  return copy->second.data();
}

const double* JobRows::feature(int64_t index) {
  return on_own_rows(data_.features + index * data_.rows, index, doubles_);
}

const float* JobRows::floats(int64_t index) {
  Derived& own = data_.derived[index];
  std::call_once(own.rounded, [&] {
    own.floats.reset(new Derived::Line[data_.rows / 16 + 1]);
    kernels().score->standardise(reinterpret_cast<float*>(own.floats.get()),
                                 data_.features + index * data_.rows, 0, 1, data_.rows);
  });
  return on_own_rows(reinterpret_cast<const float*>(own.floats.get()), index, floats_);
}

std::vector<const float*> JobRows::floats(const std::vector<int64_t>& indices) {
  std::vector<const float*> found(indices.size());
  for (size_t k = 0; k < indices.size(); ++k) found[k] = floats(indices[k]);
  return found;
}

void JobRows::combine(float* out, const std::vector<const float*>& rows,
                      const double* weights) const {
  const SmallVector<float, 32> rounded(weights, weights + rows.size());
  kernels().floats->combine(out, rows.data(), rounded.begin(), rows.size(), size_);
}

const double* JobRows::products(int64_t first, int64_t second, bool by_group) {
  Derived& own = data_.derived[std::max(first, second)];
  const std::lock_guard<std::mutex> held(own.lock);
  std::vector<double>& sums = own.products[{std::min(first, second), row_set_, by_group}];
  if (sums.empty()) {
    const double *x = feature(first), *y = feature(second);
    sums = by_group ? sums_by_group(x, y) : std::vector{kernels().vector->dot(x, y, size_)};
  }
  return sums.data();
}

const std::vector<int32_t>& JobRows::groups() {
  if (!groups_.empty()) return groups_;
  const double* numbers = feature(data_.groups.first + data_.groups.width);
  groups_.assign(numbers, numbers + size_);
  for (int32_t& group : groups_) group = std::clamp<int32_t>(group, 0, data_.groups.width);
  return groups_;
}

void node_losses(const RowData& data, const Jobs& jobs, double* losses, const Team& team) {
  team.for_each(jobs.count, 4 * data.rows,
                [&](int64_t job) { losses[job] = loss_of(data, jobs, job, team.alone()); });
}

}  // namespace torchlingam
