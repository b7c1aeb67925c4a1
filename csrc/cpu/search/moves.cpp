#include "moves.h"

#include <map>

#include "regression.h"

namespace torchlingam {
namespace {

// A variable that loses a parent may need that one's parents instead. If it wants this many more,
// it is gathering its siblings as proxies, which for a hub's child goes on and on and never pays.
constexpr size_t kSpareTerms = 3;
// Up to so many parents, stepwise selection finds them again from none.
constexpr size_t kFewTerms = 6;
// Where one variable leaves less than this share of another's variance, either can hold an edge.
constexpr double kTwinShare = 0.1;
// A faint parent gains this share of its penalty. Chance gives that to under this share of others.
constexpr double kFaintShare = 0.25, kChanceShare = 0.05;

bool holds(const std::vector<int32_t>& values, int32_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

}  // namespace

void Moves::index_fits(const Team& team) {
  find_ancestors();
  const int64_t size = problem_.variables;
  if (indexed_.empty()) indexed_.resize(size), wanted_by_.assign(size, std::vector<bool>(size));
  std::vector<int32_t> changed;
  for (int32_t u = 0; u < size; ++u)
    if (indexed_[u] != graph_.fits[u]) changed.push_back(u);
  team.for_each(changed.size(), problem_.features,
                [&](int64_t k) { sets_.scanned(*graph_.fits[changed[k]]); });
  const auto mark = [&](const Fit& fit, bool wanted) {
    for (Term term : fit.terms) wanted_by_[parent_of(term)][fit.child] = wanted;
    for (const Change& change : fit.changes) wanted_by_[parent_of(change.term)][fit.child] = wanted;
  };
  for (int32_t u : changed) {
    if (indexed_[u]) mark(*indexed_[u], false);
    mark(*(indexed_[u] = graph_.fits[u]), true);
  }
}

std::vector<Move> Moves::sweep(int32_t v, int64_t patience) const {
  std::vector<Move> moves{reselection(v)};
  for (int step : {-1, 1}) sweep_one_way(v, step, patience, moves);
  return moves;
}

void Moves::sweep_one_way(int32_t v, int step, int64_t patience, std::vector<Move>& moves) const {
  const std::vector<int32_t>& place = graph_.place;
  const std::vector<bool>& wanted_by = wanted_by_[v];
  const bool leftwards = step < 0;
  Move move{graph_.fits[v]};
  double change = 0, least = 0;
  int64_t idle = 0;
  for (int32_t at = place[v] + step; at >= 0 && at < problem_.variables; at += step) {
    const int32_t u = graph_.order[at];
    if (leftwards ? problem_.precedes(u, v) : problem_.precedes(v, u)) return;
    const FitPointer& old = graph_.fits[u];
    if (!(leftwards ? wanted_by[u] || move[0]->has(u)
                    : sets_.scanned(*move[0]).wanted[u] || (wanted_by[u] && old->has(v))))
      continue;
    FitPointer own = move[0];
    const auto for_own = [&](int32_t j) { return place[j] < at || (j == u && !leftwards); };
    const auto for_other = [&](int32_t j) { return j == v ? leftwards : place[j] < at; };
    const size_t most_new = kSpareTerms + std::max(own->terms.size(), old->terms.size());
    if (!leftwards || own->has(u))
      own = sets_.settle(leftwards ? bypassing(*own, u) : own, for_own, most_new);
    FitPointer other = old;
    if (leftwards || old->has(v))
      other = sets_.settle(leftwards ? old : sets_.without(*old, v), for_other, most_new);
    change += own->quick() - move[0]->quick() + other->quick() - old->quick();
    move[0] = std::move(own);
    if (other != old) move.push_back(std::move(other));
    moves.push_back(move);
    // Turning an edge within an equivalence class leaves the quick score as it was.
    idle = change < least + 1 ? 0 : idle + 1;
    least = std::min(least, change);
    if (idle >= patience) return;
  }
}

std::vector<Move> Moves::single_changes(int32_t v, bool all_additions) const {
  const Fit& fit = sets_.scanned(*graph_.fits[v]);
  std::vector<Move> moves;
  if (problem_.nodes[v].likelihood == kLine) return moves;
  for (Term term : fit.terms) {
    const int32_t parent = parent_of(term);
    const Node& node = problem_.nodes[parent];
    if (!problem_.insists(v, parent)) moves.push_back({sets_.without(fit, parent)});
    if (node.block.width > 1 && !node.nominal)
      moves.push_back({sets_.with(fit, term_of(parent, !is_whole(term)))});
  }
  for (const Change& change : fit.changes)
    if (change.kind == Change::kAdd && graph_.place[parent_of(change.term)] < graph_.place[v])
      moves.push_back({sets_.with(fit, change.term)});
  if (!all_additions || problem_.nodes[v].likelihood != kFlexible) return moves;
  for (int32_t u : graph_.order) {
    const bool tried = fit.has(u) || (fit.wanted[u] && graph_.place[u] < graph_.place[v]);
    if (u != v && !follows(u, v) && !tried && problem_.promises(v, u))
      moves.push_back({sets_.with(fit, sets_.plain_term(u))});
  }
  return moves;
}

// Chickering (1995): the other edges are compelled, and point one way in every equivalent graph.
void Moves::find_reversible_edges() {
  find_ancestors();
  reversible_.assign(problem_.variables, {});
  for (int32_t child : graph_.order) {
    if (problem_.is_context(child)) continue;
    const Fit& fit = *graph_.fits[child];
    int32_t last = -1;
    for (Term term : fit.terms)
      if (last < 0 || graph_.place[parent_of(term)] > graph_.place[last]) last = parent_of(term);
    if (last < 0 || problem_.is_context(last)) continue;
    const Fit& above = *graph_.fits[last];
    const auto compels = [&](Term term) {
      return !holds(reversible_[last], parent_of(term)) && !fit.has(parent_of(term));
    };
    const auto collides = [&](Term term) {
      return parent_of(term) != last && !above.has(parent_of(term));
    };
    if (std::any_of(above.terms.begin(), above.terms.end(), compels) ||
        std::any_of(fit.terms.begin(), fit.terms.end(), collides))
      continue;
    for (Term term : fit.terms)
      if (const int32_t u = parent_of(term); u == last || holds(reversible_[last], u))
        reversible_[child].push_back(u), reversible_[u].push_back(child);
  }
}

std::vector<Move> Moves::reversals(int32_t child) const {
  std::vector<Move> moves;
  for (Term term : graph_.fits[child]->terms) {
    const int32_t parent = parent_of(term);
    const bool known = problem_.precedes(parent, child) || problem_.forbids(parent, child);
    const Move tucked = known ? Move{} : tuck(parent, child);
    moves.push_back(tucked);
    // An edge that, once turned, bears only on the spread misleads the quick score, which drops it
    // or picks its shape by the noisiest rows. So both shapes are tried.
    const bool flexible = !tucked.empty() && problem_.nodes[parent].likelihood == kFlexible;
    const Term plain = sets_.plain_term(child);
    const Term whole = term_of(child, problem_.nodes[child].block.width > 1);
    for (Term shape : {plain, whole}) {
      moves.push_back(flexible ? tucked : Move{});
      if (flexible) moves.back()[0] = sets_.with(*tucked[0], shape);
    }
    moves.push_back(flexible ? exchange(term, child) : Move{});
    moves.push_back(known || !holds(reversible_[child], parent) ? Move{}
                                                                : equivalent(parent, child));
  }
  return moves;
}

std::vector<Move> Moves::substitutions(int32_t child, double most) const {
  const Fit& fit = *graph_.fits[child];
  const double rows = problem_.rows * problem_.share(child);
  std::vector<Move> moves;
  for (Term term : fit.terms) {
    if (problem_.insists(child, parent_of(term))) continue;
    const FitPointer fewer = sets_.without(fit, parent_of(term));
    const double least = -std::expm1(2 * (fit.quick() + most - fewer->quick()) / rows);
    for (const Change& change : sets_.scanned(*fewer).changes)
      if (const int32_t u = parent_of(change.term);
          change.kind == Change::kAdd && change.saving > least && !fit.has(u) && !follows(u, child))
        moves.push_back({sets_.with(*fewer, change.term)});
    // The quick score wants no parent that bears only on the spread, nor so its twin.
    if (problem_.nodes[child].likelihood != kFlexible) continue;
    const int64_t line = problem_.nodes[parent_of(term)].block.first;
    for (int32_t u = 0; u < problem_.variables; ++u) {
      const int64_t own = problem_.nodes[u].block.first;
      const double shared = std::pow(problem_.grams[line * problem_.features + own], 2);
      if (shared > (1 - kTwinShare) * problem_.variances[line] * problem_.variances[own] &&
          u != child && !fit.has(u) && problem_.tries(child, u) && !follows(u, child))
        moves.push_back({sets_.with(*fewer, shaped_like(term, u))});
    }
  }
  return moves;
}

Term Moves::shaped_like(Term term, int32_t parent) const {
  return is_whole(term) ? term_of(parent, problem_.nodes[parent].block.width > 1)
                        : sets_.plain_term(parent);
}

void Moves::find_ancestors() {
  words_ = problem_.variables / 64 + 1;
  ancestors_.assign(problem_.variables * words_, 0);
  for (int32_t v : graph_.order) {
    if (problem_.is_context(v)) continue;
    const auto inherit = [&](int32_t u) {
      if (follows(v, u)) return;
      for (int64_t k = 0; k < words_; ++k) ancestors_[v * words_ + k] |= ancestors_[u * words_ + k];
      ancestors_[v * words_ + u / 64] |= uint64_t{1} << u % 64;
    };
    for (Term term : graph_.fits[v]->terms) inherit(parent_of(term));
    for (int32_t at = graph_.place[v]; problem_.before && at-- > 0;)
      if (problem_.precedes(graph_.order[at], v)) inherit(graph_.order[at]);
  }
}

Move Moves::reselection(int32_t v) const {
  return {sets_.settle(graph_.fits[v], [&](int32_t j) { return !follows(j, v); })};
}

std::vector<Move> Moves::widening(int32_t v, size_t usual) const {
  FitPointer fit = graph_.fits[v];
  if (fit->terms.size() <= usual + kFewTerms) return {};
  if (problem_.groups || problem_.nodes[v].likelihood == kLevels) return {};
  const double rows = problem_.rows * problem_.share(v);
  const double least = kFaintShare * fit->penalty / fit->terms.size() / rows;
  for (;;) {
    const std::vector<double> gains = Regression(problem_, *fit).absent_gains();
    Terms terms = fit->terms;
    size_t tried = 0;
    for (int32_t u = 0; u < problem_.variables; ++u) {
      if (u == v || fit->has(u) || follows(u, v) || !problem_.tries(v, u)) continue;
      if (problem_.nodes[u].nominal) continue;
      if (++tried, gains[problem_.nodes[u].block.first] > least) terms.push_back(term_of(u, false));
    }
    const size_t faint = terms.size() - fit->terms.size();
    if (faint < 2 + kChanceShare * tried || (fit->columns.size() + faint) * kRowsPerColumn > rows)
      break;
    std::sort(terms.begin(), terms.end());
    fit = sets_.find(v, terms);
  }
  if (fit == graph_.fits[v]) return {};
  return {{sets_.settle(fit, [&](int32_t j) { return !follows(j, v); })}};
}

// Less a parent. If that has many of its own, they take its place all at once: one at a time, the
// first choices would be proxies, and a hub could never win its edges back from a near copy.
FitPointer Moves::bypassing(const Fit& fit, int32_t parent) const {
  const Fit& above = *graph_.fits[parent];
  const double room = problem_.rows * problem_.share(fit.child) / kRowsPerColumn;
  const FitPointer fewer = sets_.without(fit, parent);
  if (above.terms.size() <= kFewTerms || fit.columns.size() + above.columns.size() > room)
    return fewer;
  Terms terms = fewer->terms;
  for (Term term : above.terms)
    if (!fit.has(parent_of(term)) && problem_.tries(fit.child, parent_of(term)))
      terms.push_back(term);
  std::sort(terms.begin(), terms.end());
  return sets_.find(fit.child, terms);
}

// The child, with those of its ancestors that lie between, goes to just before the parent
// (Lam, Andrews and Ramsey, 2022).
Move Moves::tuck(int32_t parent, int32_t child) const {
  const std::vector<int32_t>& place = graph_.place;
  const int32_t at = place[parent];
  std::vector<char> is_carried(problem_.variables, false);
  std::vector<int32_t> carried;
  const auto carry = [&](int32_t u) {
    if (place[u] > at && !is_carried[u]) is_carried[u] = true, carried.push_back(u);
  };
  carry(child);
  for (size_t k = 0; k < carried.size(); ++k) {
    const int32_t u = carried[k];
    if (problem_.precedes(parent, u)) return {};
    for (Term term : graph_.fits[u]->terms) carry(parent_of(term));
    for (int32_t between = at + 1; problem_.before && between < place[u]; ++between)
      if (problem_.precedes(graph_.order[between], u)) carry(graph_.order[between]);
  }
  Move move{nullptr};
  size_t most_new = kSpareTerms;
  for (int32_t u : carried) {
    if (!graph_.fits[u]->has(parent)) continue;
    const auto earlier = [&](int32_t j) {
      return place[j] < at || (is_carried[j] && place[j] < place[u]);
    };
    move.push_back(sets_.settle(bypassing(*graph_.fits[u], parent), earlier,
                                kSpareTerms + graph_.fits[parent]->terms.size()));
    most_new += graph_.fits[u]->terms.size();
  }
  const auto earlier = [&](int32_t j) { return place[j] < at || is_carried[j]; };
  move[0] = sets_.settle(graph_.fits[parent], earlier, most_new);
  return move;
}

// The two change roles, and keep the terms that were chosen. That is all but free for a near copy
// or sum, where the quick score would choose other terms, and lose what the rows had shown.
Move Moves::exchange(Term term, int32_t child) const {
  const int32_t parent = parent_of(term);
  const FitPointer others = sets_.without(*graph_.fits[child], parent);
  const double gain = others->gaussian - graph_.fits[child]->gaussian;
  if (std::exp(-2 * gain / problem_.rows) > kTwinShare) return {};
  Terms turned = others->terms, inherited = graph_.fits[parent]->terms;
  for (Term own : inherited)
    if (problem_.insists(parent, parent_of(own)) || problem_.forbids(child, parent_of(own)))
      return {};
  for (Term other : others->terms) {
    const int32_t u = parent_of(other);
    if (follows(u, parent) || problem_.forbids(parent, u)) return {};
    if (!graph_.fits[parent]->has(u)) inherited.push_back(other);
  }
  turned.push_back(shaped_like(term, child));
  std::sort(turned.begin(), turned.end()), std::sort(inherited.begin(), inherited.end());
  return {sets_.find(parent, turned), sets_.find(child, inherited)};
}

// Turning one edge of a chain takes turning all above it. A maximum cardinality search gives an
// order of the child's ancestors that makes no new collider. The rest can follow as they are.
Move Moves::equivalent(int32_t parent, int32_t child) const {
  std::vector<int32_t> order;
  for (int32_t u : reversible_[child])
    if (graph_.fits[parent]->has(u) && holds(reversible_[parent], u)) order.push_back(u);
  std::sort(order.begin(), order.end(),
            [&](int32_t a, int32_t b) { return graph_.place[a] < graph_.place[b]; });
  order.insert(order.end(), {child, parent});

  std::map<int32_t, int32_t> frontier;  // each variable's neighbours in the new order so far
  std::vector<char> placed(problem_.variables, false);
  Move move;
  for (size_t k = 0; k < order.size() || !frontier.empty(); ++k) {
    if (k == order.size())
      order.push_back(std::max_element(frontier.begin(), frontier.end(), [&](auto a, auto b) {
                        return std::pair(a.second, -graph_.place[a.first]) <
                               std::pair(b.second, -graph_.place[b.first]);
                      })->first);
    const int32_t v = order[k];
    placed[v] = true, frontier.erase(v);
    FitPointer fit = graph_.fits[v];
    for (int32_t u : reversible_[v]) {
      if (!placed[u] && follows(child, u)) ++frontier[u];
      if (placed[u] == fit->has(u)) continue;
      if (placed[u] && (problem_.precedes(v, u) || problem_.forbids(v, u))) return {};
      fit = placed[u] ? sets_.with(*fit, sets_.plain_term(u)) : sets_.without(*fit, u);
    }
    if (fit != graph_.fits[v]) move.push_back(sets_.settle(fit, [](int32_t) { return false; }));
  }
  return move;
}

}  // namespace torchlingam
