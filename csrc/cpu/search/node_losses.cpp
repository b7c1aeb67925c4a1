#include "node_losses.h"

#include "../kernels.h"
#include "../scratch.h"
#include "matrix.h"

namespace torchlingam {
namespace {

int64_t unpadded(const int64_t* values, int64_t most) {
  return std::find(values, values + most, -1) - values;
}

double entropy_of_standardised(const float* residual, int64_t size) {
  Contrasts sums;
  kernels().entropy->column_float(residual, size, &sums);
  return entropy_from({sums.log_cosh / size, sums.odd / size});
}

// `terms` and `weights` have the child first.
double line_loss(const RowData& data, JobRows& rows, const std::vector<int64_t>& terms,
                 const std::vector<const double*>& features, const std::vector<double>& weights) {
  const int64_t size = rows.size(), count = terms.size();
  const Scratch<float, Jobs> floats(size);
  if (size == data.rows) {
    SmallVector<const float*, 32> rounded;
    for (int64_t term : terms) rounded.push_back(data.floats->of(term, data));
    const SmallVector<float, 32> own(weights.begin(), weights.end());
    kernels().floats->combine(floats.data(), rounded.begin(), own.begin(), count, size);
    const Powers found = kernels().floats->powers(floats.data(), 0, size);
    const double variance = found.square - found.mean * found.mean;
    if (variance > kLeastFloatShare * short_dot(weights.data(), weights.data(), count)) {
      kernels().floats->scale(floats.data(), found.mean, reciprocal_root(variance), size);
      return entropy_of_standardised(floats.data(), size);
    }
  }
  const Scratch<double, Jobs> doubles(size);
  kernels().score->combine(doubles.data(), features.data(), weights.data(), count, size);
  const auto [mean, variance] = kernels().score->moments(doubles.data(), size);
  kernels().score->standardise(floats.data(), doubles.data(), mean, reciprocal_root(variance), size);
  return entropy_of_standardised(floats.data(), size);
}

double loss_of(const RowData& data, const Jobs& jobs, int64_t job, const Team& team) {
  const Node& child = data.nodes[jobs.children[job]];
  const int64_t* terms = jobs.terms + job * jobs.most_terms;
  const int64_t count = unpadded(terms, jobs.most_terms);
  JobRows rows(data, child);
  if (child.likelihood == kLevels)
    return levels_loss(data, child, rows, terms, count, jobs.outputs[job], team);

  thread_local std::vector<double> residual, weights;
  thread_local std::vector<const double*> features;
  thread_local std::vector<int64_t> numbers;
  numbers.assign(1, child.target), numbers.insert(numbers.end(), terms, terms + count);
  features.assign(1, rows.feature(child.target));
  weights.assign(1, 1);
  for (int64_t k = 0; k < count; ++k) {
    features.push_back(rows.feature(terms[k]));
    weights.push_back(-jobs.weights[job * jobs.most_terms + k]);
  }
  if (child.likelihood == kLine) return line_loss(data, rows, numbers, features, weights);
  residual.resize(rows.size());
  kernels().score->combine(residual.data(), features.data(), weights.data(), count + 1,
                           rows.size());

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

const float* FloatFeatures::of(int64_t index, const RowData& data) {
  Copy& copy = copies_[index];
  std::call_once(copy.made, [&] {
    copy.lines.reset(new Line[data.rows / 16 + 1]);
    kernels().score->standardise(reinterpret_cast<float*>(copy.lines.get()),
                                 data.features + index * data.rows, 0, 1, data.rows);
  });
  return reinterpret_cast<const float*>(copy.lines.get());
}

JobRows::JobRows(const RowData& data, const Node& child)
    : data_(data),
      mask_(child.row_set ? data.masks + (child.row_set - 1) * data.rows : nullptr),
      size_(mask_ ? std::count(mask_, mask_ + data.rows, true) : data.rows) {}

const double* JobRows::feature(int64_t index) {
  const double* whole = data_.features + index * data_.rows;
  if (!mask_) return whole;
  std::vector<double>& copy = copies_.emplace_back();
  copy.reserve(size_);
  for (int64_t row = 0; row < data_.rows; ++row)
    if (mask_[row]) copy.push_back(whole[row]);
  return copy.data();
}

void node_losses(const RowData& data, const Jobs& jobs, double* losses, const Team& team) {
  team.for_each(jobs.count, 4 * data.rows,
                [&](int64_t job) { losses[job] = loss_of(data, jobs, job, team.alone()); });
}

}  // namespace torchlingam
