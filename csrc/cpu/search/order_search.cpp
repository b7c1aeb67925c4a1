// The search runs in rounds. Every variable proposes its moves side by side, all their fits are
// scored in one batch, and then the best moves that do not clash are made.
#include "order_search.h"

#include <numeric>
#include <random>
#include <set>
#include <stdexcept>

#include "layered_start.h"
#include "margins.h"
#include "moves.h"
#include "regression.h"

namespace torchlingam {
namespace {

// For each variable. Graphs of mean degree 40 need under half. A table whose columns nearly all
// determine each other would creep on for minutes; an edge that it leaves unturned is undecided.
constexpr double kMostWork = 5e5;

class Search {
 public:
  Search(const Problem& problem, const Plan& plan, Scorer scorer, const Team& team)
      : problem_(problem),
        plan_(plan),
        team_(team),
        size_(problem.variables),
        // Above the losses' rounding, so that the data's units cannot decide a move.
        least_gain_(1e-2 + 1e-6 * std::sqrt(problem.sample_rows)),
        sets_(problem, std::move(scorer)),
        moves_(problem, sets_, graph_),
        in_focus_(size_, plan.focus.empty()) {
    for (int32_t v : plan.focus) in_focus_[v] = true;
    graph_.fits.resize(size_);
    for (int32_t v = 0; v < size_; ++v) {
      if (problem.is_context(v)) continue;
      FitPointer fit = sets_.find(v, plan.terms.empty() ? Terms() : Terms(plan.terms[v].begin(), plan.terms[v].end()));
      for (int32_t u = 0; problem.required && u < size_; ++u)
        if (problem.insists(v, u) && !fit->has(u)) fit = sets_.with(*fit, sets_.plain_term(u));
      graph_.fits[v] = fit;
    }
    start_from(plan.order.empty() ? layered_start(problem, sets_, team) : plan.order,
               plan.terms.empty());
  }

  ScoredGraph run() {
    if (plan_.reorder) climb();
    if (plan_.reorder && widen()) climb();
    for (int64_t k = 0; k < restarts_earned() && !spent(); ++k) restart();
    if (plan_.reselect && polish() && plan_.reorder) climb(), polish();
    if (plan_.measure_margins && !margins_hold_) reverse_edges(false);
    sets_.score(fits_of(focus()));
    if (plan_.measure_margins) heed_rivals();
    return {graph_.order, graph_.fits, margins_};
  }

  std::vector<MovedEdge> moved_edges(double most) {
    moves_.find_reversible_edges();
    const auto near = [&](int32_t v) {
      std::vector<Move> moves = moves_.substitutions(v, most);
      for (Move& move : moves_.reversals(v)) {
        double change = 0;
        for (const FitPointer& fit : move) change += fit->quick() - graph_.fits[fit->child]->quick();
        if (change < most && !moved_by(move).empty()) moves.push_back(std::move(move));
      }
      return moves;
    };
    std::vector<MovedEdge> edges;
    for (const std::vector<Move>& moves : scored(focus(), near))
      for (const Move& move : moves)
        for (auto [child, parent] : moved_by(move)) edges.emplace_back(child, parent, loss(move));
    return edges;
  }

 private:
  using Proposals = std::vector<std::vector<Move>>;

  // The pairs that it parts and those that it joins; or none, unless there are some of each.
  std::vector<std::pair<int32_t, int32_t>> moved_by(const Move& move) const {
    const auto fit_of = [&](int32_t v, bool after) {
      for (const FitPointer& fit : move)
        if (after && fit->child == v) return fit.get();
      return graph_.fits[v].get();
    };
    std::vector<std::pair<int32_t, int32_t>> pairs;
    for (bool after : {false, true}) {
      const size_t before = pairs.size();
      for (const FitPointer& fit : move)
        for (Term term : fit_of(fit->child, after)->terms) {
          const Fit* parent = fit_of(parent_of(term), !after);
          if (!fit_of(fit->child, !after)->has(parent_of(term)) && !(parent && parent->has(fit->child)))
            pairs.emplace_back(fit->child, parent_of(term));
        }
      if (pairs.size() == before) return {};
    }
    return pairs;
  }

  bool spent() const { return work_ > kMostWork * size_; }

  std::vector<int32_t> focus() const {
    std::vector<int32_t> variables;
    for (int32_t v : graph_.order)
      if (in_focus_[v] && !problem_.is_context(v)) variables.push_back(v);
    return variables;
  }

  std::vector<FitPointer> fits_of(const std::vector<int32_t>& variables) const {
    std::vector<FitPointer> fits;
    for (int32_t v : variables) fits.push_back(graph_.fits[v]);
    return fits;
  }

  void start_from(std::vector<int32_t> order, bool select) {
    std::stable_partition(order.begin(), order.end(),
                          [&](int32_t v) { return problem_.is_context(v); });
    graph_.order = std::move(order);
    if (!sort_topologically(!select, 0, size_))
      throw std::invalid_argument("the start has a cycle");
    if (!select) return;
    team_.for_each(size_, 16 * problem_.features, [&](int64_t v) {
      if (problem_.is_context(v)) return;
      const auto earlier = [&](int32_t j) { return graph_.place[j] < graph_.place[v]; };
      Terms terms;
      for (Term term : graph_.fits[v]->terms)
        if (earlier(parent_of(term))) terms.push_back(term);
      graph_.fits[v] = sets_.settle(sets_.find(v, terms), earlier);
    });
  }

  // Each variable is put off only until what it needs has come. False if there is a cycle.
  // The order must already hold outside the places from `begin` to `end`.
  bool sort_topologically(bool by_parents, int32_t begin, int32_t end) {
    enum : char { kNew, kOpen, kDone };
    std::vector<char> state(size_, kDone);
    std::vector<int32_t> order, stack;
    for (int32_t at = begin; at < end; ++at) state[graph_.order[at]] = kNew;
    for (int32_t at = begin; at < end; ++at)
      for (stack.push_back(graph_.order[at]); !stack.empty();) {
        const int32_t v = stack.back();
        if (state[v] != kNew || problem_.is_context(v)) {
          if (state[v] != kDone) order.push_back(v);
          state[v] = kDone, stack.pop_back();
          continue;
        }
        state[v] = kOpen;
        bool cycles = false;
        const auto need = [&](int32_t u) {
          cycles |= state[u] == kOpen;
          if (state[u] == kNew) stack.push_back(u);
        };
        for (Term term : graph_.fits[v]->terms)
          if (by_parents) need(parent_of(term));
        for (int32_t u = 0; problem_.before && u < size_; ++u)
          if (problem_.precedes(u, v)) need(u);
        if (cycles) return false;
      }
    graph_.place.resize(size_);
    for (int32_t v : order) graph_.order[begin] = v, graph_.place[v] = begin++;
    return true;
  }

  // Sorts only the stretch in which a move's edges point backwards.
  bool sort_after(const Move& move) {
    int32_t begin = size_, end = 0;
    for (const FitPointer& fit : move)
      for (Term term : fit->terms)
        if (const int32_t at = graph_.place[parent_of(term)]; at > graph_.place[fit->child])
          begin = std::min(begin, graph_.place[fit->child]), end = std::max(end, at + 1);
    return sort_topologically(true, begin, end);
  }

  template <class Propose>
  Proposals scored(const std::vector<int32_t>& variables, Propose propose) {
    sets_.trim();
    Proposals proposals(variables.size());
    team_.for_each(variables.size(), 1 << 13, [&](int64_t k) { proposals[k] = propose(variables[k]); });
    std::vector<FitPointer> fits;
    for (const std::vector<Move>& moves : proposals)
      for (const Move& move : moves)
        for (const FitPointer& fit : move) {
          fits.insert(fits.end(), {fit, graph_.fits[fit->child]});
          work_ += fit->columns.size() * fit->columns.size();
        }
    sets_.score(fits);
    return proposals;
  }

  double loss(const Move& move) const {
    double total = 0;
    for (const FitPointer& fit : move) total += fit->score - graph_.fits[fit->child]->score;
    return total;
  }

  // Returns the variables that may now have something to gain.
  std::vector<int32_t> make_best(const std::vector<int32_t>& variables, const Proposals& proposals) {
    std::vector<std::tuple<double, int32_t, const Move*>> gains;
    for (size_t k = 0; k < proposals.size(); ++k) {
      double least = 0;
      const Move* best = nullptr;
      for (const Move& move : proposals[k])
        if (const double change = loss(move); change < least - least_gain_)
          least = change, best = &move;
      // Two variables often propose one move, and rounding must not choose between them.
      if (best) gains.emplace_back(std::round(least / least_gain_), variables[k], best);
    }
    std::sort(gains.begin(), gains.end());
    std::vector<char> changed(size_, false), unsettled(size_, false);
    bool any = false;
    for (const auto& [gain, proposer, move] : gains) {
      unsettled[proposer] = true;
      const auto clashes = [&](const FitPointer& fit) { return changed[fit->child]; };
      if (std::any_of(move->begin(), move->end(), clashes)) continue;
      Move old = *move;
      const auto exchange = [&] {
        for (FitPointer& fit : old) fit.swap(graph_.fits[fit->child]);
      };
      exchange();
      if (!sort_after(*move)) {
        exchange();
        continue;
      }
      any = true, margins_hold_ = false;
      for (const Move& fits : {old, *move})
        for (const FitPointer& fit : fits) {
          changed[fit->child] = unsettled[fit->child] = true;
          for (Term term : fit->terms) unsettled[parent_of(term)] = true;
        }
    }
    std::vector<int32_t> next;
    for (int32_t v : graph_.order)
      if (any && unsettled[v] && !problem_.is_context(v)) in_focus_[v] = true, next.push_back(v);
    return next;
  }

  template <class Propose>
  bool descend(std::vector<int32_t> variables, Propose propose) {
    int rounds = 0;
    for (; !variables.empty() && !spent(); ++rounds) {
      moves_.index_fits(team_);
      variables = make_best(variables, scored(variables, propose));
    }
    return rounds > 1;
  }

  void climb() {
    const auto sweep = [&](int32_t v) { return moves_.sweep(v, plan_.patience); };
    if (plan_.sweep_all) {
      do {
        while (descend(focus(), sweep)) {
        }
      } while (!reverse_edges(true).empty() && !spent());
      return;
    }
    const auto reselect = [&](int32_t v) { return std::vector<Move>{moves_.reselection(v)}; };
    for (bool moved = true; moved && !spent();) {
      descend(focus(), reselect);
      std::vector<int32_t> unsettled = reverse_edges(true);
      moved = !unsettled.empty();
      moved |= descend(moved ? unsettled : doubtful(), sweep);
    }
  }

  // Where most variables have many parents, as under hidden factors, more would only cost time.
  bool widen() {
    size_t edges = 0;
    for (const FitPointer& fit : graph_.fits) edges += fit ? fit->terms.size() : 0;
    return descend(focus(), [&](int32_t v) { return moves_.widening(v, 2 * edges / size_); });
  }

  bool polish() {
    return descend(focus(), [&](int32_t v) { return moves_.single_changes(v, plan_.all_additions); });
  }

  // Measures the margins, and if `improve` turns the edges whose margins are negative.
  std::vector<int32_t> reverse_edges(bool improve) {
    moves_.find_reversible_edges();
    const std::vector<int32_t> children = focus();
    const Proposals proposals = scored(children, [&](int32_t v) { return moves_.reversals(v); });
    margins_.assign(size_, {});
    for (int32_t v : children) margins_[v].assign(graph_.fits[v]->terms.size(), INFINITY);
    std::vector<const Fit*> after(size_, nullptr);
    const Margins margins(problem_, graph_);
    for (size_t k = 0; k < children.size(); ++k)
      for (size_t number = 0; number < proposals[k].size(); ++number) {
        const Move& move = proposals[k][number];
        if (move.empty()) continue;
        const double margin = margins.of(move);
        double& own = margins_[children[k]][number / Moves::kReversalsPerEdge];
        own = std::min(own, margin);
        // Any other edge that the move turns is as much in doubt.
        for (const FitPointer& fit : move) after[fit->child] = fit.get();
        for (const FitPointer& fit : move)
          for (size_t t = 0; t < margins_[fit->child].size(); ++t) {
            const Fit* parent = after[parent_of(graph_.fits[fit->child]->terms[t])];
            if (parent && parent->has(fit->child))
              margins_[fit->child][t] = std::min(margins_[fit->child][t], margin);
          }
        for (const FitPointer& fit : move) after[fit->child] = nullptr;
      }
    margins_hold_ = true;
    return improve ? make_best(children, proposals) : std::vector<int32_t>{};
  }

  // The ends of the edges whose margins are not clear.
  std::vector<int32_t> doubtful() const {
    std::set<int32_t> ends;
    for (size_t v = 0; v < margins_.size(); ++v)
      for (size_t t = 0; t < margins_[v].size(); ++t)
        if (margins_[v][t] < plan_.clear_margin)
          ends.insert({static_cast<int32_t>(v), parent_of(graph_.fits[v]->terms[t])});
    return {ends.begin(), ends.end()};
  }

  // A restart shakes the whole graph, so one faint edge among hundreds of clear ones earns none.
  int64_t restarts_earned() const {
    const double share = plan_.restarts_per_doubt * doubtful().size() / size_;
    return static_cast<int64_t>(plan_.restarts * std::min(share, 1.0));
  }

  double total() {
    const std::vector<FitPointer> fits = fits_of(focus());
    sets_.score(fits);
    return std::accumulate(fits.begin(), fits.end(), 0.0,
                           [](double sum, const FitPointer& fit) { return sum + fit->score; });
  }

  // No single move undoes mistakes that support each other, so a few variables change places.
  void restart() {
    Graph other = graph_;
    auto other_margins = margins_;
    const double least = total();
    std::vector<int32_t> order = graph_.order;
    for (int swaps = std::log(size_) + 1; swaps > 0; --swaps) {
      const int64_t first = random_() % size_, second = random_() % size_;
      std::swap(order[first], order[second]);
    }
    start_from(order, true);
    climb();
    const double reached = total();
    rivals_.push_back(graph_.fits);
    if (reached < least - least_gain_)
      rivals_.back() = other.fits;
    else
      graph_ = std::move(other), margins_ = std::move(other_margins);
  }

  // Another local optimum that is almost as good leaves the edges that it turns in doubt.
  void heed_rivals() {
    if (rivals_.empty()) return;
    const Margins margins(problem_, graph_);
    for (const std::vector<FitPointer>& fits : rivals_) {
      Move move;
      for (int32_t v : focus())
        if (!(fits[v]->terms == graph_.fits[v]->terms)) move.push_back(fits[v]);
      const double margin = margins.of(move);
      for (int32_t v : focus())
        for (size_t t = 0; t < margins_[v].size(); ++t)
          if (const FitPointer& parent = fits[parent_of(graph_.fits[v]->terms[t])];
              parent && parent->has(v))
            margins_[v][t] = std::min(margins_[v][t], margin);
    }
  }

  const Problem& problem_;
  const Plan& plan_;
  const Team& team_;
  int32_t size_;
  double least_gain_;
  ParentSets sets_;
  Graph graph_;
  Moves moves_;
  std::vector<char> in_focus_;
  std::vector<std::vector<double>> margins_;
  std::vector<std::vector<FitPointer>> rivals_;
  double work_ = 0;  // the squared widths of the fits proposed, which no thread count changes
  bool margins_hold_ = false;
  std::mt19937 random_;
};

}  // namespace

std::vector<double> likelihood_gains(const Problem& problem,
                                     const std::vector<std::vector<Term>>& terms, Scorer scorer,
                                     const Team& team) {
  ParentSets sets(problem, std::move(scorer));
  std::vector<std::vector<double>> found(terms.size());
  std::vector<std::vector<FitPointer>> fits(terms.size());
  team.for_each(terms.size(), 1 << 8, [&](int64_t v) {
    if (terms[v].empty()) return;
    const FitPointer whole = sets.find(v, {terms[v].begin(), terms[v].end()});
    const bool lines = problem.nodes[v].likelihood == kLine && !problem.groups;
    if (lines && whole->columns.size() == terms[v].size()) {
      found[v] = Regression(problem, *whole).line_gains();
      return;
    }
    fits[v] = {whole};
    for (Term term : terms[v]) fits[v].push_back(sets.without(*whole, parent_of(term)));
  });
  std::vector<FitPointer> all;
  for (const std::vector<FitPointer>& some : fits) all.insert(all.end(), some.begin(), some.end());
  sets.score(all);
  std::vector<double> flat;
  for (size_t v = 0; v < terms.size(); ++v) {
    flat.insert(flat.end(), found[v].begin(), found[v].end());
    const auto loss = [&](const Fit& fit) {
      return problem.nodes[v].likelihood == kLine ? fit.gaussian : fit.score - fit.penalty;
    };
    const double rows = problem.rows * problem.share(v);
    for (size_t k = 1; k < fits[v].size(); ++k)
      flat.push_back((loss(*fits[v][k]) - loss(*fits[v][0])) / rows);
  }
  return flat;
}

std::vector<MovedEdge> moved_edges(const Problem& problem, const Plan& plan, double most,
                                   Scorer scorer, const Team& team) {
  return Search(problem, plan, std::move(scorer), team).moved_edges(most);
}

ScoredGraph order_search(const Problem& problem, const Plan& plan, Scorer scorer,
                         const Team& team) {
  return Search(problem, plan, std::move(scorer), team).run();
}

}  // namespace torchlingam
