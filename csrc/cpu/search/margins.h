// How much a rival graph's loss says against it. A search picks whatever gains by chance, so two
// parts of that loss count only as far as the graph bears them out.
#pragma once

#include "moves.h"

namespace torchlingam {

class Margins {
 public:
  Margins(const Problem& problem, const Graph& graph);

  // The move's fits, and those that they replace, must have their scores.
  double of(const Move& move) const;

 private:
  struct Pairs {
    double all = 0, joined = 0;
  };

  double shape_gain(const Fit& fit) const;

  const Problem& problem_;
  const Graph& graph_;
  std::vector<Pairs> pairs_;  // of the parents of each variable, and of those of its parents
};

}  // namespace torchlingam
