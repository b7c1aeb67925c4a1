#include "margins.h"

#include "../../entropy_formula.h"

namespace torchlingam {
namespace {

// The shape of Gaussian noise gains 1 by chance, and a little more in the order that a search
// prefers. Along a chain, such gains would add up to a clear margin.
constexpr double kChanceGain = 1.5;
// Where this share of the pairs of parents are joined, those that are not have mostly lost an edge
// whose weight is near zero in this order. Then the sparser graph is no likelier to be the true one.
constexpr double kCrowdedShare = 2.0 / 3, kImaginedOpenPairs = 2;
// What is left of any margin, so that the search's direction stays the likelier.
constexpr double kLeastMargin = 0.3;

}  // namespace

Margins::Margins(const Problem& problem, const Graph& graph)
    : problem_(problem), graph_(graph), pairs_(problem.variables) {
  std::vector<Pairs> own(problem.variables);
  for (const FitPointer& fit : graph.fits) {
    if (!fit) continue;
    Pairs& pairs = own[fit->child];
    double count = 0;
    for (Term term : fit->terms)
      if (const FitPointer& parent = graph.fits[parent_of(term)]) {
        pairs.all += count++;
        for (Term above : parent->terms)
          pairs.joined += !problem.is_context(parent_of(above)) && fit->has(parent_of(above));
      }
  }
  for (const FitPointer& fit : graph.fits) {
    if (!fit) continue;
    Pairs& pairs = pairs_[fit->child] = own[fit->child];
    for (Term term : fit->terms)
      pairs.all += own[parent_of(term)].all, pairs.joined += own[parent_of(term)].joined;
  }
}

// Of its noise over a Gaussian, in log likelihood.
double Margins::shape_gain(const Fit& fit) const {
  return kGaussianEntropy * problem_.sample_rows * problem_.share(fit.child) -
         (fit.score - fit.quick());
}

double Margins::of(const Move& move) const {
  double loss = 0, by_shapes = 0, gains = 0;
  bool lines = true;
  Pairs around{kImaginedOpenPairs, 0};
  for (const FitPointer& fit : move) {
    const Fit& now = *graph_.fits[fit->child];
    const Node& node = problem_.nodes[fit->child];  // levels and intervals have no Gaussian shape
    lines &= node.likelihood != kLevels && !node.own &&
             std::none_of(now.terms.begin(), now.terms.end(), is_whole);
    loss += fit->score - now.score;
    by_shapes += shape_gain(now) - shape_gain(*fit), gains += shape_gain(now);
    around.all += pairs_[fit->child].all, around.joined += pairs_[fit->child].joined;
  }
  if (!lines || loss <= kLeastMargin) return loss;
  // Shapes are shrunk as by James and Stein.
  const double chance = kChanceGain / std::max(gains / move.size(), kChanceGain);
  const double open = std::max(1 - around.joined / around.all / kCrowdedShare, 0.0);
  const double doubted =
      chance * std::max(by_shapes, 0.0) + (1 - open * open) * std::max(loss - by_shapes, 0.0);
  return std::max(loss - doubted, kLeastMargin);
}

}  // namespace torchlingam
