#include "pruned_scores.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

namespace torchlingam {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// One round of the order. Variables are numbered by their place among those that remain.
class Contest {
 public:
  Contest(const Residuals& residuals, const double* entropies, const bool* remaining,
          float* last_penalties, const Team& team)
      : residuals_(residuals), entropies_(entropies), last_penalties_(last_penalties), team_(team) {
    for (int64_t i = 0; i < residuals.variables; ++i)
      if (remaining[i]) variable_.push_back(i);
    size_ = variable_.size();
    queued_.assign(size_ * size_, false);
    for (int64_t i = 0; i < size_; ++i) queued_[i * size_ + i] = true;
    score_.assign(size_, 0);
    rivals_left_.assign(size_, size_ - 1);
    ranking_.resize(size_);
    untried_.assign(size_, 0);
    asked_.assign(size_, 0);
  }

  int64_t size() const { return size_; }
  int64_t variable(int64_t i) const { return variable_[i]; }
  int64_t evaluated() const { return evaluated_; }
  double score(int64_t i) const { return score_[i]; }
  double expected(int64_t i) const {
    return finished(i) ? score_[i] : score_[i] + std::max(untried_[i], 0.0);
  }
  bool finished(int64_t i) const { return rivals_left_[i] == 0; }

  // Queues the worst remembered rival, which is all that most candidates need.
  void queue_worst(int64_t i) {
    int64_t worst = -1;
    float most = -1, total = 0;
    for (int64_t j = 0; j < size_; ++j) {
      if (j == i) continue;
      const float penalty = remembered(i, j);
      total += penalty;
      if (penalty > most) most = penalty, worst = j;
    }
    untried_[i] = total;
    if (worst >= 0) queue(i, worst);
  }

  // Queues rivals, worst first, until their remembered penalties would lift the score past `goal`.
  // The count is held near what the candidate has had already, as old penalties can mislead.
  void queue_until(int64_t i, double goal) {
    std::vector<uint64_t>& heap = ranking_[i];
    if (heap.empty()) rank_rivals(i);
    const int64_t least = asked_[i] / 8 + 1, most = asked_[i] / 2 + 2;
    double deficit = goal - score_[i];
    for (int64_t taken = 0; !heap.empty() && taken < most && (taken < least || deficit > 0);) {
      std::pop_heap(heap.begin(), heap.end());
      const int64_t j = static_cast<uint32_t>(heap.back());
      heap.pop_back();
      if (!queue(i, j)) continue;
      deficit -= remembered(i, j);
      ++taken, ++asked_[i];
    }
  }

  // One evaluation serves both variables: the loser of the likelihood ratio pays its square.
  // Returns whether there was anything to evaluate.
  bool evaluate_queue() {
    const int64_t count = places_.size() / 2;
    std::vector<int64_t> pairs(2 * count);
    for (int64_t k = 0; k < 2 * count; ++k) pairs[k] = variable_[places_[k]];
    std::vector<Contrasts> residual(2 * count);
    pair_contrasts(residuals_, pairs.data(), count, residual.data(), team_);
    for (int64_t k = 0; k < 2 * count; k += 2) {
      const double ratio = (entropies_[pairs[k + 1]] + entropy_from(residual[k])) -
                           (entropies_[pairs[k]] + entropy_from(residual[k + 1]));
      charge(places_[k], places_[k + 1], ratio < 0 ? ratio * ratio : 0);
      charge(places_[k + 1], places_[k], ratio > 0 ? ratio * ratio : 0);
    }
    evaluated_ += count;
    places_.clear();
    return count > 0;
  }

 private:
  float& remembered(int64_t i, int64_t j) {
    return last_penalties_[variable_[i] * residuals_.variables + variable_[j]];
  }

  bool queue(int64_t i, int64_t j) {
    if (queued_[i * size_ + j]) return false;
    queued_[i * size_ + j] = queued_[j * size_ + i] = true;
    places_.push_back(i);
    places_.push_back(j);
    return true;
  }

  // Non-negative floats sort as their bits do, so penalty and rival share one integer key.
  void rank_rivals(int64_t i) {
    ranking_[i].reserve(size_);
    for (int64_t j = 0; j < size_; ++j) {
      if (queued_[i * size_ + j]) continue;
      uint32_t bits;
      std::memcpy(&bits, &remembered(i, j), sizeof bits);
      ranking_[i].push_back(uint64_t{bits} << 32 | j);
    }
    std::make_heap(ranking_[i].begin(), ranking_[i].end());
  }

  void charge(int64_t i, int64_t j, double penalty) {
    score_[i] += penalty;
    untried_[i] -= remembered(i, j);
    remembered(i, j) = static_cast<float>(penalty);
    --rivals_left_[i];
  }

  const Residuals& residuals_;
  const double* entropies_;
  float* last_penalties_;
  const Team& team_;
  int64_t size_, evaluated_ = 0;
  std::vector<int64_t> variable_, rivals_left_, asked_, places_;
  std::vector<char> queued_;
  std::vector<double> score_;
  std::vector<double> untried_;  // the remembered penalties of the rivals left
  std::vector<std::vector<uint64_t>> ranking_;
};

double with_margin(double score, double margin) {
  return std::max(score, (std::sqrt(score) + margin) * (std::sqrt(score) + margin));
}

// Drops the candidates that are past the best finished one.
void drop_beaten(const Contest& contest, double margin, std::vector<int64_t>& alive) {
  double best = kInfinity;
  for (int64_t i : alive)
    if (contest.finished(i)) best = std::min(best, contest.score(i));
  const double limit = with_margin(best, margin);
  const auto beaten = [&](int64_t i) { return contest.score(i) > limit; };
  alive.erase(std::remove_if(alive.begin(), alive.end(), beaten), alive.end());
}

}  // namespace

int64_t pruned_scores(const Residuals& residuals, const double* entropies, const bool* remaining,
                      const bool* candidates, float* last_penalties, double margin, double* scores,
                      const Team& team) {
  std::fill_n(scores, residuals.variables, kInfinity);
  Contest contest(residuals, entropies, remaining, last_penalties, team);
  std::vector<int64_t> alive;
  for (int64_t i = 0; i < contest.size(); ++i)
    if (candidates[contest.variable(i)]) alive.push_back(i);
  if (alive.empty()) return 0;

  for (int64_t i : alive) contest.queue_worst(i);
  // Only those below the least expected score go on, so a wrong favourite wastes few pairs. The
  // queue runs dry once that score is a finished one, and all within its margin are finished too.
  while (contest.evaluate_queue()) {
    drop_beaten(contest, margin, alive);
    double least = kInfinity;
    for (int64_t i : alive) least = std::min(least, contest.expected(i));
    const double goal = with_margin(least, margin);
    for (int64_t i : alive)
      if (!contest.finished(i) && !(contest.score(i) > goal)) contest.queue_until(i, goal);
  }
  for (int64_t i : alive) scores[contest.variable(i)] = contest.score(i);
  return contest.evaluated();
}

}  // namespace torchlingam
