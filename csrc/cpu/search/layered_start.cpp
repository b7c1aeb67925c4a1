// A variable's rivals are the unordered variables that would gain as its parents. It joins a layer
// once it has won the likelihood ratio against them. If it loses, it waits for the winner.
#include "layered_start.h"

namespace torchlingam {
namespace {

// Meeting every rival would cost a pass over the rows for each descendant. Most variables lose to
// the strongest; the others' parents are in their Markov blankets; and a root beats what it reaches.
// The last wave catches a nearly Gaussian variable that has won a few coin tosses.
enum Wave { kStrongest, kBlanket, kUnbeaten, kMore, kWaves };
constexpr size_t kMostRivals[kWaves] = {2, 16, 8, 16};

// In log likelihood, above rounding. Two discrete variables tie exactly.
constexpr double kTie = 1e-2;
// A root loses some faint duels by chance, but by little, beside what it wins its best by.
constexpr double kMostChanceLoss = 10, kChanceShareOfWin = 0.2;

// Each fit is also on the ordered parents of both.
struct Duel {
  int32_t rival;
  FitPointer own_first, then_rival, rival_first, then_own;

  double loss() const {
    return own_first->score + then_rival->score - rival_first->score - then_own->score;
  }
};

struct Contender {
  FitPointer fit, blanket;
  FitPointer published;          // the fit when last judged, which other threads may read
  std::vector<int32_t> met;      // with this fit
  std::vector<int32_t> excused;  // those that it lost to by chance
  std::vector<Duel> duels;
  int32_t waits_for = -1;
  double loss = 0, best_win = 0;
};

bool holds(const std::vector<int32_t>& values, int32_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

class Layering {
 public:
  Layering(const Problem& problem, ParentSets& sets, const Team& team)
      : problem_(problem), sets_(sets), team_(team), all_(problem.variables) {
    for (int32_t v = 0; v < problem.variables; ++v) {
      ordered_.push_back(problem.is_context(v));
      (ordered_[v] ? order_ : left_).push_back(v);
      if (!ordered_[v]) all_[v].fit = all_[v].published = sets.find(v, {});
    }
  }

  std::vector<int32_t> run() {
    while (!left_.empty()) {
      std::vector<int32_t> alive;
      for (int32_t v : left_)
        if (!waits(v) && is_eligible(v)) alive.push_back(v);
      for (int wave = 0; wave < kWaves; ++wave) {
        team_.for_each(alive.size(), 1 << 13, [&](int64_t k) { prepare(alive[k], Wave(wave)); });
        std::vector<FitPointer> fits;
        for (int32_t v : alive)
          for (const Duel& duel : all_[v].duels)
            fits.insert(fits.end(), {duel.own_first, duel.rival_first, duel.then_own, duel.then_rival});
        sets_.score(fits);
        for (int32_t v : alive) judge(v);
        remove_if(alive, [&](int32_t v) { return waits(v); });
      }
      for (int32_t v : alive) ordered_[v] = true, order_.push_back(v);
      remove_if(left_, [&](int32_t v) { return ordered_[v]; });
      break_cycles();
      sets_.trim();
    }
    return order_;
  }

 private:
  template <class Test>
  static void remove_if(std::vector<int32_t>& values, Test test) {
    values.erase(std::remove_if(values.begin(), values.end(), test), values.end());
  }

  bool waits(int32_t v) const { return all_[v].waits_for >= 0 && !ordered_[all_[v].waits_for]; }

  bool is_eligible(int32_t v) {
    if (!problem_.before) return true;
    for (int32_t u : left_)
      if (problem_.precedes(u, v)) {
        all_[v].waits_for = u, all_[v].loss = INFINITY;
        return false;
      }
    return true;
  }

  void prepare(int32_t v, Wave wave) {
    Contender& own = all_[v];
    if (wave == kStrongest) {
      const FitPointer fit = sets_.settle(own.fit, [&](int32_t u) { return ordered_[u]; });
      if (fit != own.fit) own.fit = fit, own.met.clear(), own.best_win = 0;
    }
    if (wave == kBlanket && !own.blanket)
      own.blanket = sets_.settle(own.fit, [](int32_t) { return true; }, kMostRivals[kBlanket]);
    std::vector<Change> rivals;
    for (const Change& change : sets_.scanned(*own.fit).changes) {
      const int32_t u = parent_of(change.term);
      if (change.kind != Change::kAdd || ordered_[u] || problem_.precedes(v, u)) continue;
      if ((wave == kBlanket && !own.blanket->has(u)) || (wave == kUnbeaten && waits(u))) continue;
      rivals.push_back(change);
    }
    const size_t most = std::min(rivals.size(), kMostRivals[wave]);
    std::partial_sort(rivals.begin(), rivals.begin() + most, rivals.end(), [](auto a, auto b) {
      return std::pair(-a.saving, a.term) < std::pair(-b.saving, b.term);
    });
    rivals.resize(most);
    for (const Change& change : rivals) {
      const int32_t u = parent_of(change.term);
      if (holds(own.met, u) || holds(own.excused, u)) continue;
      own.met.push_back(u);
      own.duels.push_back(duel(*own.fit, change.term));
    }
  }

  Duel duel(const Fit& fit, Term rival) {
    const int32_t v = fit.child, u = parent_of(rival);
    const FitPointer& other = all_[u].published;
    Terms known = fit.terms;
    for (Term term : other->terms)
      if (!fit.has(parent_of(term))) known.push_back(term);
    std::sort(known.begin(), known.end());
    const FitPointer own_first = sets_.find(v, known), rival_first = sets_.find(u, known);
    const bool whole = is_whole(rival) && problem_.nodes[v].block.width > 1;
    return {u, own_first, sets_.with(*rival_first, whole ? term_of(v, true) : sets_.plain_term(v)),
            rival_first, sets_.with(*own_first, rival)};
  }

  void judge(int32_t v) {
    Contender& own = all_[v];
    own.waits_for = -1, own.loss = 0, own.published = own.fit;
    for (const Duel& duel : own.duels) own.best_win = std::max(own.best_win, -duel.loss());
    const double chance = std::min(kMostChanceLoss, kChanceShareOfWin * own.best_win) + kTie;
    for (const Duel& duel : own.duels) {
      if (!(duel.loss() > chance)) continue;
      remove_if(own.met, [&](int32_t u) { return u == duel.rival; });
      if (duel.loss() > own.loss + kTie) own.loss = duel.loss(), own.waits_for = duel.rival;
    }
    own.duels.clear();
  }

  // Where variables wait for one another in a ring, the narrowest loss was chance.
  void break_cycles() {
    std::vector<int32_t> reached_from(problem_.variables, -1);
    for (int32_t start : left_) {
      int32_t v = start;
      for (; reached_from[v] < 0 && waits(v); v = all_[v].waits_for) reached_from[v] = start;
      if (reached_from[v] != start || !waits(v)) continue;
      int32_t least = v;
      for (int32_t u = all_[v].waits_for; u != v; u = all_[u].waits_for)
        if (all_[u].loss < all_[least].loss) least = u;
      all_[least].excused.push_back(all_[least].waits_for);
      all_[least].waits_for = -1;
    }
  }

  const Problem& problem_;
  ParentSets& sets_;
  const Team& team_;
  std::vector<Contender> all_;
  std::vector<char> ordered_;
  std::vector<int32_t> order_, left_;
};

}  // namespace

std::vector<int32_t> layered_start(const Problem& problem, ParentSets& sets, const Team& team) {
  return Layering(problem, sets, team).run();
}

}  // namespace torchlingam
