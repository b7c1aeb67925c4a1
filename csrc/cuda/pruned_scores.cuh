// One round of the exact order, as in csrc/cpu/pruned_scores.cpp, with no word from the host.
//
// A wave is two launches: one queues pairs, and one evaluates the queue. Atomic sums of doubles
// only steer the pruning. The scores that are returned are added up in a fixed order.
#pragma once

#include "contrasts.cuh"
#include "launches.h"

namespace torchlingam::cuda {

// A pair's means are summed over segments as integers, which add alike in any order. No mean of a
// standardised residual's contrasts is over 1 in size.
inline constexpr double kFixedPointUnit = 0x1p60;

// Far above the rounding by which an atomic sum can differ from one in a fixed order.
inline constexpr double kAtomicSlack = 1e-9;

__device__ inline double beaten_above(double best, double margin) {
  return fmax(best, (sqrt(best) + margin) * (sqrt(best) + margin));
}

// The block's variable. `item` numbers it across the batch, and `first` is its member's first.
struct Contender {
  int64_t item, first, variable, row;

  __device__ explicit Contender(int64_t variables)
      : item(blockIdx.x),
        first(item - item % variables),
        variable(item - first),
        row(item * variables) {}
};

__global__ void open_contest(Contest contest) {
  const Contender self(contest.variables);
  if (self.item == 0)
    for (int wave = threadIdx.x; wave < kMostWaves; wave += kThreads) contest.queued[wave] = 0;
  if (self.variable == 0 && threadIdx.x == 0) contest.evaluated[self.item / contest.variables] = 0;
  if (!contest.remaining[self.item]) return;
  double sums[2] = {};
  for (int64_t j = threadIdx.x; j < contest.variables; j += kThreads) {
    contest.penalties[self.row + j] = 0;
    contest.waves[self.row + j] = 0;
    if (j != self.variable && contest.remaining[self.first + j])
      sums[0] += contest.last_penalties[self.row + j], sums[1] += 1;
  }
  block_sum(sums);
  if (threadIdx.x == 0) contest.standings[self.item] = {0, sums[0], static_cast<int>(sums[1])};
}

// The least score among the member's candidates that have met all their rivals.
__device__ inline double best_finished(const Contest& contest, const Contender& self) {
  double negated = -INFINITY;
  int64_t unused = 0;
  for (int64_t i = self.first + threadIdx.x; i < self.first + contest.variables; i += kThreads)
    if (contest.remaining[i] && contest.candidates[i] && contest.standings[i].rivals_left == 0)
      negated = fmax(negated, -contest.standings[i].score);
  block_best(negated, unused);
  return -negated;
}

// The unfinished candidate that is expected to score least, if that is under `best`; or else -1.
__device__ inline int64_t likeliest_winner(const Contest& contest, const Contender& self,
                                           double best) {
  double negated = -best;
  int64_t leader = -1;
  for (int64_t i = self.first + threadIdx.x; i < self.first + contest.variables; i += kThreads) {
    if (!contest.remaining[i] || !contest.candidates[i]) continue;
    const Standing standing = contest.standings[i];
    if (standing.rivals_left > 0 && -(standing.score + standing.expected) > negated)
      negated = -(standing.score + standing.expected), leader = i;
  }
  block_best(negated, leader);
  return leader;
}

// A pair that its other variable has queued in this same wave still counts as untried, so that the
// order of the blocks cannot change what is asked for.
__device__ inline bool untried(const Contest& contest, const Contender& self, int64_t j, int wave) {
  if (j == self.variable || !contest.remaining[self.first + j]) return false;
  const int met = contest.waves[self.row + j];
  return met == 0 || met == wave;
}

__device__ inline void queue_pair(const Contest& contest, const Contender& self, int64_t j,
                                  int wave) {
  const int64_t low = j < self.variable ? j : self.variable, high = j + self.variable - low;
  if (atomicExch(contest.waves + (self.first + low) * contest.variables + high, wave) != 0) return;
  contest.waves[(self.first + high) * contest.variables + low] = wave;
  contest.queue[atomicAdd(contest.queued + wave, Count{1})] = {
      static_cast<int>(self.first + low), static_cast<int>(self.first + high), 0, {}};
}

// Queues each unbeaten candidate's worst remembered rivals: a quarter of `width`, then more until
// their penalties would beat it, up to `width`. After the first wave, the likeliest winner meets
// all its rivals. With a `width` of `kEveryRival`, they all do.
__global__ void queue_wave(Contest contest, int wave, int width) {
  const Contender self(contest.variables);
  if (!contest.remaining[self.item] || !contest.candidates[self.item]) return;
  const Standing standing = contest.standings[self.item];
  if (standing.rivals_left == 0) return;
  const double best = best_finished(contest, self);
  const double deficit = beaten_above(best, contest.margin) * (1 + kAtomicSlack) - standing.score;
  if (deficit < 0) return;
  if (width == kEveryRival || (wave > 1 && likeliest_winner(contest, self, best) == self.item)) {
    for (int64_t j = threadIdx.x; j < contest.variables; j += kThreads)
      if (untried(contest, self, j, wave)) queue_pair(contest, self, j, wave);
    return;
  }

  // Each thread offers the worst of its share of the rivals, and only the offers are ranked.
  __shared__ float offers[kThreads];
  float offer = -1;
  int64_t rival = -1;
  for (int64_t j = threadIdx.x; j < contest.variables; j += kThreads)
    if (untried(contest, self, j, wave) && contest.last_penalties[self.row + j] > offer)
      offer = contest.last_penalties[self.row + j], rival = j;
  offers[threadIdx.x] = offer;
  __syncthreads();
  int place = 0;
  float ahead = 0;
  for (unsigned k = 0; k < kThreads; ++k)
    if (offers[k] > offer || (offers[k] == offer && k < threadIdx.x)) ++place, ahead += offers[k];
  if (rival >= 0 && place < width && (4 * place < width || ahead <= deficit))
    queue_pair(contest, self, rival, wave);
}

__device__ inline void charge(const Contest& contest, int64_t item, int64_t rival, double penalty) {
  const int64_t cell = item * contest.variables + rival % contest.variables;
  Standing& standing = contest.standings[item];
  atomicAdd(&standing.score, penalty);
  atomicAdd(&standing.expected, -static_cast<double>(contest.last_penalties[cell]));
  atomicAdd(&standing.rivals_left, -1);
  contest.penalties[cell] = penalty;
  contest.last_penalties[cell] = static_cast<float>(penalty);
}

// Adds one segment's sums. Whoever adds the last charges the loser the ratio's square.
__device__ inline void report_segment(const Contest& contest, QueuedPair& pair,
                                      const double (&sums)[4], int64_t segments) {
  for (int k = 0; k < 4; ++k)
    atomicAdd(pair.means + k, static_cast<Count>(llrint(sums[k] / contest.rows * kFixedPointUnit)));
  __threadfence();
  if (atomicAdd(&pair.segments_done, 1) + 1 < segments) return;
  __threadfence();
  double means[4];
  for (int k = 0; k < 4; ++k)
    means[k] = static_cast<int64_t>(atomicAdd(pair.means + k, Count{0})) / kFixedPointUnit;
  const double ratio = (contest.entropies[pair.second] + entropy_from({means[0], means[1]})) -
                       (contest.entropies[pair.first] + entropy_from({means[2], means[3]}));
  charge(contest, pair.first, pair.second, ratio < 0 ? ratio * ratio : 0);
  charge(contest, pair.second, pair.first, ratio > 0 ? ratio * ratio : 0);
  atomicAdd(contest.evaluated + pair.first / contest.variables, Count{1});
}

// The host does not know the queue's length, so a fixed grid strides over it.
__global__ void __launch_bounds__(kThreads, kPairBlocksAtOnce)
    evaluate_wave(Contest contest, int wave, int64_t segments) {
  const int64_t count = contest.queued[wave], rank = contest.rank;
  for (int64_t task = blockIdx.x; task < count * segments; task += gridDim.x) {
    const Segment segment(task, count, contest.rows);
    QueuedPair& pair = contest.queue[segment.item];
    const int64_t first = pair.first, second = pair.second;
    const Projection projection =
        project(contest.factor + first * rank, contest.factor + second * rank, rank);
    double sums[4];
    add_pair(contest.columns, contest.columns32, first * contest.rows, second * contest.rows,
             segment, projection, sums);
    block_sum(sums);
    if (threadIdx.x == 0) report_segment(contest, pair, sums, segments);
  }
}

__global__ void close_contest(Contest contest, double* scores) {
  const Contender self(contest.variables);
  double sum[1] = {INFINITY};
  if (contest.remaining[self.item] && contest.candidates[self.item] &&
      contest.standings[self.item].rivals_left == 0) {
    const double limit = beaten_above(best_finished(contest, self), contest.margin);
    if (contest.standings[self.item].score <= limit * (1 + kAtomicSlack / 2)) {
      sum[0] = 0;
      for (int64_t j = threadIdx.x; j < contest.variables; j += kThreads)
        sum[0] += contest.penalties[self.row + j];
      block_sum(sum);
    }
  }
  if (threadIdx.x == 0) scores[self.item] = sum[0];
}

}  // namespace torchlingam::cuda
