// The graphs next to one that a search has. Proposing them reads no row, and changes nothing.
#pragma once

#include "parent_sets.h"

namespace torchlingam {

struct Graph {
  std::vector<int32_t> order, place;  // context first
  std::vector<FitPointer> fits;       // null for context
};

using Move = std::vector<FitPointer>;  // new fits, of different children

class Moves {
 public:
  Moves(const Problem& problem, ParentSets& sets, const Graph& graph)
      : problem_(problem), sets_(sets), graph_(graph) {}

  // Must be called before the next four, whenever the graph has changed.
  void index_fits(const Team& team);

  // Of its parents, among all that do not follow from it, wherever they stand in the order.
  Move reselection(int32_t v) const;

  // Of many parents, each can be too faint to pay until the others are in. So they come together,
  // if it has several more than are `usual`.
  std::vector<Move> widening(int32_t v, size_t usual) const;

  // Carries v towards each end of the order, until `patience` changes in a row have not gained.
  std::vector<Move> sweep(int32_t v, int64_t patience) const;

  // Each change of one term. The quick score is blind to a parent that bears only on the spread.
  std::vector<Move> single_changes(int32_t v, bool all_additions) const;

  // Must be called before `reversals`.
  void find_reversible_edges();

  // For each of the child's parents, the nearest graphs in which it comes after the child.
  static constexpr size_t kReversalsPerEdge = 5;  // empty where there is none
  std::vector<Move> reversals(int32_t child) const;

  // Another variable in place of one parent, where the quick score loses less than `most` by it.
  std::vector<Move> substitutions(int32_t child, double most) const;

 private:
  void sweep_one_way(int32_t v, int step, int64_t patience, std::vector<Move>& moves) const;
  FitPointer bypassing(const Fit& fit, int32_t parent) const;
  Move tuck(int32_t parent, int32_t child) const;
  Move exchange(Term term, int32_t child) const;
  Move equivalent(int32_t parent, int32_t child) const;
  Term shaped_like(Term term, int32_t parent) const;
  void find_ancestors();
  bool follows(int32_t v, int32_t ancestor) const {
    return ancestors_[v * words_ + ancestor / 64] >> ancestor % 64 & 1;
  }

  const Problem& problem_;
  ParentSets& sets_;
  const Graph& graph_;
  // [v][u]: whether u's fit wants v. A sweep would otherwise miss the cache at every other variable.
  std::vector<std::vector<bool>> wanted_by_;
  std::vector<FitPointer> indexed_;
  std::vector<uint64_t> ancestors_;  // so many words of bits for each variable
  int64_t words_ = 0;
  std::vector<std::vector<int32_t>> reversible_;  // each variable's neighbours across such edges
};

}  // namespace torchlingam
