#include "equivalence_search.h"

#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "active_set.h"
#include "pattern.h"

namespace torchlingam {
namespace {

// Equivalent graphs score the same but for rounding, which must not count as a gain.
constexpr double kLeastGain = 1e-7;

// Below this share of a variable's variance, a difference of squares has lost too many digits.
constexpr double kLeastShare = 1e-4;

Variables sorted_union(Variables first, const Variables& second) {
  first.insert(first.end(), second.begin(), second.end());
  std::sort(first.begin(), first.end());
  return first;
}

Variables less(Variables set, int64_t variable) {
  set.erase(std::remove(set.begin(), set.end(), variable), set.end());
  return set;
}

// What one more parent adds to the score.
class Scores {
 public:
  struct Gain {
    int64_t cause;
    double value;
  };

  Scores(const double* factor, int64_t variables, int64_t rank, int64_t rows, double edge_cost,
         const Team& team)
      : factor_(factor),
        variables_(variables),
        rank_(rank),
        rows_(rows),
        edge_cost_(edge_cost),
        team_(team) {}

  double gain(int64_t child, const Variables& parents, int64_t cause) {
    const auto [entry, is_new] = single_.try_emplace({child, cause, parents});
    if (is_new) entry->second = gain(regress(child, parents), cause);
    return entry->second;
  }

  // Every cause that would gain.
  const std::vector<Gain>& gains(int64_t child, const Variables& parents) {
    const auto [entry, is_new] = every_.try_emplace({child, parents});
    if (!is_new) return entry->second;
    const Regression regression = regress(child, parents);
    std::vector<double> values(variables_, 0);
    team_.for_each(variables_, (parents.size() + 2) * rank_ / 16, [&](int64_t cause) {
      if (cause != child && !std::binary_search(parents.begin(), parents.end(), cause))
        values[cause] = gain(regression, cause);
    });
    for (int64_t cause = 0; cause < variables_; ++cause)
      if (values[cause] > kLeastGain) entry->second.push_back({cause, values[cause]});
    return entry->second;
  }

 private:
  struct Regression {
    ActiveSet parents;
    std::vector<double> residual;
    double variance;
  };

  const double* row(int64_t variable) const { return factor_ + variable * rank_; }
  double dot(const double* x, const double* y) const { return kernels().vector->dot(x, y, rank_); }

  Regression regress(int64_t child, const Variables& parents) const {
    Regression fit{ActiveSet(rank_), {row(child), row(child) + rank_}, 0};
    for (int64_t parent : parents) fit.parents.add(row(parent), rank_);
    fit.parents.project_out(fit.residual.data());
    fit.variance = dot(fit.residual.data(), fit.residual.data());
    return fit;
  }

  double gain(const Regression& fit, int64_t cause) const {
    const double whole = dot(row(cause), row(cause));
    double variance = whole, covariance = dot(row(cause), fit.residual.data());
    for (int64_t k = 0; k < fit.parents.size(); ++k)
      variance -= std::pow(dot(row(cause), fit.parents.basis(k)), 2);
    if (variance < kLeastShare * whole) {
      std::vector<double> left(row(cause), row(cause) + rank_);
      fit.parents.project_out(left.data());
      variance = dot(left.data(), left.data());
      covariance = dot(left.data(), fit.residual.data());
    }
    const double explained = covariance * covariance / (variance * fit.variance);
    return -0.5 * rows_ * std::log1p(-std::fmin(explained, 1 - 1e-16)) - edge_cost_;
  }

  const double* factor_;
  int64_t variables_, rank_, rows_;
  double edge_cost_;
  const Team& team_;
  std::map<std::tuple<int64_t, int64_t, Variables>, double> single_;
  std::map<std::pair<int64_t, Variables>, std::vector<Gain>> every_;
};

// A variable's parents in some members of the class: its own, and a clique of its neighbours.
struct Family {
  int64_t child;
  Variables parents, clique, other_neighbours;
};

enum class Phase { kInsert, kDelete, kReverse };

struct Move {
  double gain;
  int64_t family, cause;

  // Exact ties go to the lowest numbers.
  bool operator<(const Move& other) const {
    return std::tie(gain, other.family, other.cause) < std::tie(other.gain, family, cause);
  }
};

class Search {
 public:
  Search(Scores& scores, int64_t variables, const bool* required, const bool* forbidden,
         const Team& team)
      : scores_(scores),
        required_(required),
        forbidden_(forbidden),
        team_(team),
        constrained_(std::count(forbidden, forbidden + variables * variables, true) > 0),
        graph_(required, variables) {
    graph_.complete();
    seen_.insert(graph_.cells());
  }

  Pattern result() const { return graph_.without(forbidden_).value_or(graph_); }

  // Makes the best valid move of the phase, if any gains.
  bool step(Phase phase) {
    families_.clear();
    for (int64_t child = 0; child < graph_.size(); ++child)
      add_families({child, graph_.parents(child), {}, graph_.neighbours(child)});
    std::vector<Move> moves;
    for (size_t family = 0; family < families_.size(); ++family) add_moves(phase, family, moves);
    for (std::make_heap(moves.begin(), moves.end()); !moves.empty(); moves.pop_back()) {
      team_.poll();
      std::pop_heap(moves.begin(), moves.end());
      const Family& family = families_[moves.back().family];
      const int64_t cause = moves.back().cause;
      if (phase != Phase::kDelete && closes_cycle(phase, family, cause)) continue;
      if (accept(phase == Phase::kDelete ? deleted(family, cause) : pointed(family, cause)))
        return true;
    }
    return false;
  }

 private:
  int64_t cell(int64_t from, int64_t to) const { return to * graph_.size() + from; }

  bool joined_to_all(int64_t variable, const Variables& others) const {
    return std::all_of(others.begin(), others.end(),
                       [&](int64_t other) { return graph_.joined(variable, other); });
  }

  bool joined_to_any(int64_t variable, const Variables& others) const {
    return std::any_of(others.begin(), others.end(),
                       [&](int64_t other) { return graph_.joined(variable, other); });
  }

  void add_families(const Family& family) {
    team_.poll();
    families_.push_back(family);
    for (int64_t next : family.other_neighbours) {
      if (!family.clique.empty() && next < family.clique.back()) continue;
      if (!joined_to_all(next, family.clique)) continue;
      add_families({family.child, sorted_union(family.parents, {next}),
                    sorted_union(family.clique, {next}), less(family.other_neighbours, next)});
    }
  }

  void add_moves(Phase phase, int64_t number, std::vector<Move>& moves) {
    team_.poll();
    const Family& family = families_[number];
    const int64_t child = family.child;
    const auto add = [&](int64_t cause, double gain) {
      if (gain > kLeastGain) moves.push_back({gain, number, cause});
    };
    // A neighbour that is joined to the new cause must be in the clique.
    const auto may_point = [&](int64_t cause) {
      return !forbidden_[cell(cause, child)] && !joined_to_any(cause, family.other_neighbours);
    };
    if (phase == Phase::kInsert) {
      for (const auto& [cause, gain] : scores_.gains(child, family.parents))
        if (!graph_.joined(cause, child) && may_point(cause)) add(cause, gain);
      return;
    }
    for (int64_t cause : graph_.adjacent(child)) {
      const bool required = required_[cell(cause, child)] || required_[cell(child, cause)];
      if (phase == Phase::kDelete && graph_.has(cause, child) && !required &&
          joined_to_all(cause, family.clique))
        add(cause, -scores_.gain(child, less(family.parents, cause), cause));
      if (phase == Phase::kReverse && graph_.arrow(child, cause) && may_point(cause))
        add(cause, scores_.gain(child, family.parents, cause) -
                       scores_.gain(cause, less(graph_.parents(cause), child), child));
    }
  }

  bool closes_cycle(Phase phase, const Family& family, int64_t cause) const {
    const Variables also = phase == Phase::kReverse ? graph_.neighbours(cause) : Variables{};
    return graph_.has_detour(family.child, cause, sorted_union(family.clique, also));
  }

  Pattern pointed(const Family& family, int64_t cause) const {
    Pattern changed = graph_;
    changed.point(cause, family.child);
    for (int64_t other : family.clique)
      if (!graph_.joined(cause, other)) changed.point(other, family.child);
    return changed;
  }

  Pattern deleted(const Family& family, int64_t cause) const {
    Pattern changed = graph_;
    changed.separate(cause, family.child);
    for (int64_t other : family.other_neighbours) {
      if (!graph_.joined(cause, other)) continue;
      changed.point(family.child, other);
      if (graph_.line(cause, other)) changed.point(cause, other);
    }
    return changed;
  }

  // In a nearly singular table, rounding could lead round a cycle of tiny gains but for `seen_`.
  bool accept(Pattern changed) {
    changed.complete();
    if (constrained_ && !changed.without(forbidden_)) return false;
    if (!seen_.insert(changed.cells()).second) return false;
    graph_ = std::move(changed);
    return true;
  }

  Scores& scores_;
  const bool* required_;
  const bool* forbidden_;
  const Team& team_;
  bool constrained_;
  Pattern graph_;
  std::vector<Family> families_;
  std::set<std::vector<int64_t>> seen_;
};

}  // namespace

void equivalence_search(const Team& team, const double* factor, int64_t variables, int64_t rank,
                        int64_t rows, double edge_cost, const bool* required, const bool* forbidden,
                        bool* pattern) {
  Scores scores(factor, variables, rank, rows, edge_cost, team);
  Search search(scores, variables, required, forbidden, team);
  for (bool moved = true; moved;) {
    moved = false;
    for (Phase phase : {Phase::kInsert, Phase::kDelete, Phase::kReverse})
      while (search.step(phase)) moved = true;
  }
  for (int64_t cell : search.result().cells()) pattern[cell] = true;
}

}  // namespace torchlingam
