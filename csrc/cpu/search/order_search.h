// Local search over causal orders. See torchlingam/search/likelihood.py.
#pragma once

#include <tuple>

#include "problem.h"

namespace torchlingam {

struct Plan {
  std::vector<int32_t> order;            // where to start; if empty, from layers
  std::vector<std::vector<Term>> terms;  // and from these, if given, in place of a selection
  std::vector<int32_t> focus;            // the variables to look at first; if empty, all
  bool reorder, reselect, measure_margins, all_additions;
  bool sweep_all;  // or only where a reversal gains, or comes close
  int64_t patience, restarts;
  double restarts_per_doubt;  // the share of those that is earned, over the share of variables in
                              // doubt
  double clear_margin;        // restarts dwindle as margins rise over this
};

struct ScoredGraph {
  std::vector<int32_t> order;
  std::vector<FitPointer> fits;
  // For each term, how much worse the best graph with that edge turned is; NaN if out of focus.
  std::vector<std::vector<double>> margins;
};

// An edge that a graph close to the plan's has lost, or gained, and how much worse that graph is.
using MovedEdge = std::tuple<int32_t, int32_t, double>;  // child, parent, margin

// Of the graphs that move edges to other pairs, and whose quick score is worse by under `most`.
std::vector<MovedEdge> moved_edges(const Problem& problem, const Plan& plan, double most,
                                   Scorer scorer, const Team& team);

// For each of the terms, what the child's log likelihood would lose a row without it.
std::vector<double> likelihood_gains(const Problem& problem,
                                     const std::vector<std::vector<Term>>& terms, Scorer scorer,
                                     const Team& team);

ScoredGraph order_search(const Problem& problem, const Plan& plan, Scorer scorer, const Team& team);

}  // namespace torchlingam
