#include "group_regression.h"

#include "regression.h"

namespace torchlingam {
namespace {

double price_of_edge(const Problem& problem) {
  return problem.edge_penalty + problem.parameter_penalty;
}

}  // namespace

void describe_in_groups(const Problem& problem, Fit& fit) {
  fit.outputs = 1, fit.gaussian = 0, fit.penalty = fit.terms.size() * price_of_edge(problem);
  for (int64_t group = 0; group < problem.groups; ++group)
    fit.gaussian += Regression(problem, fit, group).gaussian(1);
}

std::vector<Change> changes_in_groups(const Problem& problem, const Fit& fit) {
  std::vector<double> worth(problem.variables, 0);
  for (int64_t group = 0; group < problem.groups; ++group) {
    const Regression own(problem, fit, group);
    std::vector<double> gains = own.absent_gains();
    const std::vector<double> present = own.line_gains();
    for (size_t k = 0; k < present.size(); ++k) gains[fit.columns[k]] = present[k];
    for (int32_t v = 0; v < problem.variables; ++v) worth[v] += problem.shares[group] * gains[v];
  }
  const bool has_room = (fit.terms.size() + 1) * kRowsPerColumn * problem.groups <= problem.rows;
  std::vector<Change> changes;
  for (int32_t v = 0; v < problem.variables; ++v) {
    const bool drops = fit.has(v);
    const bool free = drops ? !problem.insists(fit.child, v)
                            : has_room && v != fit.child && problem.tries(fit.child, v);
    const double gain = (drops ? -1 : 1) * (problem.rows * worth[v] - price_of_edge(problem));
    if (free && gain > kLeastGain)
      changes.push_back({-std::expm1(-2 * gain / problem.rows), term_of(v, false),
                         drops ? Change::kDrop : Change::kAdd});
  }
  return changes;
}

}  // namespace torchlingam
