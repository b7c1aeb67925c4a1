// The mean loss of each of many regressions over the rows. See torchlingam/ops/node_losses.py.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "../team.h"

namespace torchlingam {

// Of the squares of the terms that it is left from: down to here, a variance keeps four digits in float.
inline constexpr double kLeastFloatShare = 1e-3;

enum Likelihood : int64_t { kLine, kFlexible, kLevels, kContext };

// A range of features.
struct Block {
  int64_t first, width;
};

struct Node {
  int64_t likelihood;
  Block block;
  int64_t nominal;  // whether its block is only ever used whole
  int64_t target;   // the feature that is explained; for levels, their numbers
  Block spread;
  int64_t row_set;      // 0 is all rows; any other is one less than a row of the masks
  int64_t first_level;  // its first row of the contrasts
  int64_t own;          // the first of its likelihood's own features, which are `Intervals`; or 0
};

// What many jobs need of one feature, made when a thread first does.
struct Derived {
  struct alignas(64) Line {
    float values[16];
  };
  std::once_flag rounded;
  std::unique_ptr<Line[]> floats;
  std::mutex lock;
  std::map<std::tuple<int64_t, int64_t, bool>, std::vector<double>> products;
};

struct RowData {
  Derived* derived;
  const double* features;
  int64_t rows;
  const Node* nodes;
  const bool* masks;
  const double* contrasts;
  int64_t most_levels;
  Block groups;  // their contrasts; the feature after them has each row's group
  double bandwidth, parameter_penalty;
};

// Each array has a row for each job. Terms and parents are padded with -1.
struct Jobs {
  int64_t count, most_terms, most_parents;
  const int64_t *children, *outputs, *terms, *parents;
  const double* weights;
};

void node_losses(const RowData& data, const Jobs& jobs, double* losses, const Team& team);

// The features of one job, on its child's rows.
class JobRows {
 public:
  JobRows(const RowData& data, const Node& child);

  int64_t size() const { return size_; }
  const double* feature(int64_t index);
  const float* floats(int64_t index);
  std::vector<const float*> floats(const std::vector<int64_t>& indices);
  // out = the sum of weights[k] * rows[k]
  void combine(float* out, const std::vector<const float*>& rows, const double* weights) const;
  // The sum of two features' products: over all these rows, or in each group.
  const double* products(int64_t first, int64_t second, bool by_group = false);
  const std::vector<int32_t>& groups();

  template <class Real>
  std::vector<double> sums_by_group(const Real* x, const Real* y) {
    std::vector<double> sums(data_.groups.width + 1);
    const int32_t* group = groups().data();
    for (int64_t row = 0; row < size_; ++row) sums[group[row]] += x[row] * y[row];
    return sums;
  }

 private:
  template <class Real>
  using Copies = std::map<int64_t, std::vector<Real>>;
  template <class Real>
  const Real* on_own_rows(const Real* whole, int64_t index, Copies<Real>& copies) const;

  const RowData& data_;
  int64_t row_set_, size_;
  std::vector<int32_t> places_, groups_;
  Copies<double> doubles_;
  Copies<float> floats_;
};

// `residual` is overwritten. `penalty` is a parameter's, for each row.
double flexible_loss(float* residual, JobRows& rows, const std::vector<Block>& spreads,
                     double bandwidth, double penalty);

// Draws each residual of a coarse child within its interval. Returns their mean log density.
double complete_residuals(float* residual, JobRows& rows, const Node& child);

// Takes the best product of two parents' leading features out of `residual`, if it pays `penalty`
// a row. Returns what was paid.
double remove_interaction(float* residual, JobRows& rows, const std::vector<Block>& parents,
                          double penalty);

// Takes out of `residual` each group's own slope on those of the features `lines` that pay
// `penalty` a row for each of the groups' `contrasts`. Returns what was paid.
double remove_group_slopes(float* residual, JobRows& rows, const std::vector<int64_t>& lines,
                           Block contrasts, double penalty);

double levels_loss(const RowData& data, const Node& child, JobRows& rows, const int64_t* terms,
                   int64_t count, int64_t outputs, const Team& team);

}  // namespace torchlingam
