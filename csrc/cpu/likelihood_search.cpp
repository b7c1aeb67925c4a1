#include "likelihood_search.h"

#include <deque>
#include <random>
#include <stdexcept>

namespace torchlingam {
namespace {

// In log likelihood. It keeps rounding, and so the data's units, from deciding a move.
constexpr double kLeastGain = 1e-3;

class Search {
 public:
  Search(const SearchData& data, const bool* before, const int64_t* order, const Team& team)
      : size_(data.variables),
        before_(before),
        team_(team),
        sets_(data),
        neighbours_(size_),
        queued_(size_, false) {
    now_.order.assign(order, order + size_);
    now_.place.assign(size_, -1);
    for (int32_t p = 0; p < size_; ++p) {
      if (order[p] < 0 || order[p] >= size_ || now_.place[order[p]] >= 0)
        throw std::invalid_argument("the order must list each variable once");
      now_.place[order[p]] = p;
    }
    for (int32_t v = 0; v < size_; ++v) {
      team_.poll();
      for (int32_t u = 0; u < size_; ++u)
        if (u != v && (data.candidates[v * size_ + u] || data.candidates[u * size_ + v] ||
                       ordered(u, v) || ordered(v, u)))
          neighbours_[v].push_back(u);
      const auto earlier = [&](int32_t j) { return now_.place[j] < now_.place[v]; };
      now_.fits.push_back(sets_.select(sets_.none(v), earlier));
    }
  }

  // Moves each variable to its best place until none moves.
  void descend() {
    for (double last = 1e300; now_.score < last;) {
      last = now_.score;
      for (int32_t v : now_.order) enqueue(v);
      drain();
    }
  }

  // Forces a move that changes an edge, lets the variables near it settle, and keeps the result
  // only if it is better. Single moves cannot undo mistakes that support each other.
  void kick() {
    const int32_t child = random_() % size_;
    const std::vector<int32_t>& parents = now_.fits[child]->parents;
    if (parents.empty()) return;
    const int32_t parent = parents[random_() % parents.size()];
    const bool leftwards = random_() % 2;
    const int32_t moved = leftwards ? child : parent, past = leftwards ? parent : child;
    const State saved = now_;
    const std::vector<Step> steps = sweep(moved, leftwards);
    const auto last =
        std::find_if(steps.begin(), steps.end(), [&](const Step& s) { return s.passed == past; });
    if (last == steps.end()) return;
    apply(moved, steps, last - steps.begin());
    held_ = {child, parent};
    drain();
    held_ = {-1, -1};
    enqueue(moved), enqueue(past);
    drain();
    if (now_.score > saved.score - kLeastGain) now_ = saved;
  }

  void write(int64_t* order, bool* parents) const {
    std::copy(now_.order.begin(), now_.order.end(), order);
    for (int32_t v = 0; v < size_; ++v)
      for (int32_t parent : now_.fits[v]->parents) parents[v * size_ + parent] = true;
  }

 private:
  struct State {
    std::vector<int32_t> order, place;
    std::vector<FitPointer> fits;
    double score = 0;  // relative to the start
  };

  // The fits just after a variable has passed another, and the change in score up to there.
  struct Step {
    int32_t passed;
    FitPointer own, other;
    double change;
  };

  bool ordered(int32_t first, int32_t second) const {
    return before_[second * size_ + first] || held_ == std::pair(first, second);
  }

  // Passing a variable that is no neighbour changes nothing, so those are skipped.
  std::vector<Step> sweep(int32_t v, bool leftwards) {
    const std::vector<int32_t>& place = now_.place;
    std::vector<int32_t> passed;
    for (int32_t u : neighbours_[v])
      if ((place[u] < place[v]) == leftwards) passed.push_back(u);
    std::sort(passed.begin(), passed.end(), [&](int32_t a, int32_t b) {
      return leftwards ? place[a] > place[b] : place[a] < place[b];
    });

    std::vector<Step> steps;
    FitPointer own = now_.fits[v];
    double change = 0;
    for (int32_t u : passed) {
      if (leftwards ? ordered(u, v) : ordered(v, u)) break;
      const auto for_own = [&](int32_t j) { return place[j] < place[u] || (j == u && !leftwards); };
      const auto for_other = [&](int32_t j) { return j == v ? leftwards : place[j] < place[u]; };
      FitPointer next = sets_.select(own->has(u) ? sets_.without(*own, u) : own, for_own);
      const FitPointer& old = now_.fits[u];
      FitPointer other = sets_.select(old->has(v) ? sets_.without(*old, v) : old, for_other);
      if (next == own && other == old) continue;
      change += sets_.score(*next) - sets_.score(*own) + sets_.score(*other) - sets_.score(*old);
      own = next;
      steps.push_back({u, std::move(next), std::move(other), change});
    }
    return steps;
  }

  void apply(int32_t v, const std::vector<Step>& steps, size_t last) {
    for (size_t k = 0; k <= last; ++k) replace(steps[k].other);
    replace(steps[last].own);
    now_.score += steps[last].change;
    const int32_t from = now_.place[v], to = now_.place[steps[last].passed];
    const int32_t direction = to > from ? 1 : -1;
    for (int32_t p = from; p != to; p += direction) {
      now_.order[p] = now_.order[p + direction];
      now_.place[now_.order[p]] = p;
    }
    now_.order[to] = v;
    now_.place[v] = to;
  }

  void replace(const FitPointer& fit) {
    FitPointer& old = now_.fits[fit->child];
    if (old->parents == fit->parents) return;
    for (int32_t parent : old->parents) enqueue(parent);
    for (int32_t parent : fit->parents) enqueue(parent);
    enqueue(fit->child);
    old = fit;
  }

  void enqueue(int32_t v) {
    if (!queued_[v]) queue_.push_back(v);
    queued_[v] = true;
  }

  void drain() {
    while (!queue_.empty()) {
      team_.poll();
      const int32_t v = queue_.front();
      queue_.pop_front();
      move_to_best_place(v);
      queued_[v] = false;
    }
  }

  void move_to_best_place(int32_t v) {
    const std::vector<Step> sides[2] = {sweep(v, true), sweep(v, false)};
    const std::vector<Step>* best_side = nullptr;
    size_t best = 0;
    double least = 0;
    for (const std::vector<Step>& steps : sides)
      for (size_t k = 0; k < steps.size(); ++k)
        if (steps[k].change < least - kLeastGain)
          least = steps[k].change, best_side = &steps, best = k;
    if (best_side) apply(v, *best_side, best);
  }

  int64_t size_;
  const bool* before_;
  const Team& team_;
  ParentSets sets_;
  std::vector<std::vector<int32_t>> neighbours_;
  State now_;
  std::deque<int32_t> queue_;
  std::vector<char> queued_;
  std::pair<int32_t, int32_t> held_{-1, -1};  // a kicked pair, kept in its new order for a while
  std::mt19937 random_;
};

}  // namespace

void likelihood_search(const SearchData& data, const bool* before, int64_t kicks, int64_t* order,
                       bool* parents, const Team& team) {
  if (data.variables == 0) return;
  Search search(data, before, order, team);
  search.descend();
  for (int64_t k = 0; k < kicks; ++k) search.kick();
  search.descend();
  search.write(order, parents);
}

}  // namespace torchlingam
