// Regressions of one variable on a set of parents, each solved once and then looked up.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace torchlingam {

struct SearchData {
  const double* columns;   // (variables, rows), standardised
  const double* factor;    // (variables, rank)
  const bool* candidates;  // (variables, variables): whether [child, parent] may be an edge
  int64_t variables, rows, rank;
  double edge_cost;  // in log likelihood
};

struct Fit {
  int32_t child;
  std::vector<int32_t> parents;  // ascending
  std::vector<double> weights;
  double variance;
  // Steps that raise the penalised Gaussian likelihood: the best removal or -1, and every
  // addition, best first.
  int32_t removal;
  std::vector<int32_t> additions;
  mutable double score;  // NaN until it is asked for, since it takes a pass over the rows

  bool has(int32_t parent) const;
};

using FitPointer = std::shared_ptr<const Fit>;

class ParentSets {
 public:
  explicit ParentSets(const SearchData& data);

  FitPointer none(int32_t child) { return find(child, {}); }
  FitPointer with(const Fit& fit, int32_t parent);
  FitPointer without(const Fit& fit, int32_t parent);

  // The negative log likelihood of the residual, by its entropy, plus the cost of the edges.
  double score(const Fit& fit);

  // Stepwise selection from `fit`, adding only parents for which allowed(parent) holds.
  template <class Allowed>
  FitPointer select(FitPointer fit, Allowed allowed) {
    for (int step = 0; step < kMostSteps; ++step) {
      int32_t addition = -1;
      for (size_t k = 0; k < fit->additions.size() && addition < 0; ++k)
        if (allowed(fit->additions[k])) addition = fit->additions[k];
      if (addition >= 0)
        fit = with(*fit, addition);
      else if (fit->removal >= 0)
        fit = without(*fit, fit->removal);
      else
        break;
    }
    return fit;
  }

 private:
  // Each step lowers a score, so only rounding could make a cycle.
  static constexpr int kMostSteps = 1000;

  FitPointer find(int32_t child, std::vector<int32_t> parents);
  FitPointer solve(int32_t child, std::vector<int32_t> parents) const;

  const SearchData& data_;
  std::vector<std::vector<int32_t>> candidates_;
  std::vector<std::map<std::vector<int32_t>, FitPointer>> known_;
  int64_t known_bytes_ = 0;
  std::vector<double> residual_;
};

}  // namespace torchlingam
