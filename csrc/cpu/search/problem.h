// What an order search is given, and what it knows of one variable's parents.
// See torchlingam/search/likelihood.py. Every mask is [child, parent], and may be null.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <memory>

#include "node_losses.h"
#include "small_vector.h"

namespace torchlingam {

struct KnownFits;

struct Problem {
  KnownFits* known;
  KnownFits* scored;  // by any search of these rows, whatever its floors and constraints
  const Node* nodes;
  int64_t variables, features;
  const double* grams;   // (row sets, features, features)
  const double* variances;  // their diagonals
  const float* float_gram;  // of a wide table's lines, with its diagonal as a last row; or null
  const double* least_variances;  // (row sets, variables): of any unit mixture of a block
  const double* sample_grams;  // of the rows that the losses read, if those are fewer; or null
  const double* shares;  // of the rows, for each row set
  int64_t groups;  // if not 0, the row sets are so many groups, and every line is fitted in each
  const double* factor;  // (features, rank), for regressions that a Gram matrix has no digits for
  int64_t rank;
  double ridge;
  double rows, sample_rows;  // how many independent rows the Gram matrices and the losses are worth
  double edge_penalty, parameter_penalty;
  const double* floors;  // for each variable, the least gain a row that an edge there must bring
  const bool *forbidden, *required, *before, *ignored;
  const bool* unpromising;  // parents that are tried only if the quick score wants them

  // Of the rows, in which it follows its equation.
  double share(int32_t v) const { return groups ? 1 : shares[nodes[v].row_set]; }
  bool is_context(int32_t v) const { return nodes[v].likelihood == kContext; }
  bool forbids(int32_t child, int32_t parent) const { return marks(forbidden, child, parent); }
  bool tries(int32_t child, int32_t parent) const {
    return !forbids(child, parent) && !marks(ignored, child, parent);
  }
  bool promises(int32_t child, int32_t parent) const {
    return tries(child, parent) && !marks(unpromising, child, parent);
  }
  bool insists(int32_t child, int32_t parent) const { return marks(required, child, parent); }
  bool precedes(int32_t first, int32_t second) const {
    return is_context(first) || marks(before, second, first);
  }

 private:
  bool marks(const bool* mask, int32_t row, int32_t column) const {
    return mask && mask[row * variables + column];
  }
};

// A parent, as a line or as its whole block.
using Term = int32_t;
using Terms = SmallVector<Term, 8>;
inline Term term_of(int32_t parent, bool whole) { return 2 * parent + whole; }
inline int32_t parent_of(Term term) { return term / 2; }
inline bool is_whole(Term term) { return term % 2; }

// One step of stepwise selection.
struct Change {
  double saving;  // 1 - exp(-2 gain / rows), which ranks as the gain in the quick score does
  Term term;
  enum : int8_t { kAdd, kReshape, kDrop } kind;
};

struct Fit {
  int32_t child;
  Terms terms;  // ascending
  SmallVector<int32_t, 8> columns;
  SmallVector<double, 8> weights;
  int64_t outputs;  // how many of the child's features the parents bear on
  double gaussian, penalty;

  // Made when first needed: the score takes a pass over the rows, and the changes one over the
  // other variables.
  mutable double score = std::nan("");
  mutable std::atomic<bool> is_scanned{false};
  mutable std::vector<Change> changes;  // those that gain
  mutable std::vector<bool> wanted;     // whether a variable is a parent, or would gain as one

  double quick() const { return gaussian + penalty; }

  bool has(int32_t parent) const {
    const auto found = std::lower_bound(terms.begin(), terms.end(), term_of(parent, false));
    return found != terms.end() && parent_of(*found) == parent;
  }
};

using FitPointer = std::shared_ptr<const Fit>;
using Scorer = std::function<void(const Jobs&, double* losses)>;

}  // namespace torchlingam
