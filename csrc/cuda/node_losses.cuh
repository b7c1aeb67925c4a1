// The losses of lines and of the flexible family, a block for each job. No job is padded.
// torchlingam/ops/flexible_loss.py has the same steps, and the reasons for the constants.
//
// A residual is formed in float64, so a tight fit keeps its digits. From there on, rows are float32
// and only sums across threads are float64.
#pragma once

#include "block.cuh"
#include "launches.h"

namespace torchlingam::cuda {

inline constexpr double kSpreadRidge = 1e-3, kLeastInside = 0.25, kTiny = 1e-12;
inline constexpr float kMostExcess = 6;
inline constexpr int kSpreadSteps = 4, kBinsPerWidth = 4, kReach = 16, kHalfGrid = 1024;
inline constexpr int kBins = 2 * (kHalfGrid + kReach + 1);

struct Moments {
  double mean, variance;
};

// A thread reads and writes only its own rows, so passes need no barrier between them.
template <int Count, class Add>
__device__ void block_means(int rows, double (&means)[Count], Add add) {
  float sums[Count] = {};
#pragma unroll 4
  for (int t = threadIdx.x; t < rows; t += blockDim.x) add(t, sums);
  for (int k = 0; k < Count; ++k) means[k] = sums[k];
  block_sum(means);
  for (int k = 0; k < Count; ++k) means[k] /= rows;
}

template <class Value>
__device__ Moments block_moments(int rows, Value value) {
  double means[2];
  block_means(rows, means, [&](int t, float* sums) {
    const float x = value(t);
    sums[0] += x, sums[1] += x * x;
  });
  return {means[0], means[1] - means[0] * means[0]};
}

template <class Value>
__device__ double block_mean(int rows, Value value) {
  double mean[1];
  block_means(rows, mean, [&](int t, float* sum) { *sum += value(t); });
  return mean[0];
}

// The mean product of `target` with each of some features. Four share a pass and its barriers.
template <class Feature, class Use>
__device__ void for_products(const float* target, int count, int rows, Feature feature, Use use) {
  constexpr int kAtOnce = 4;
  for (int first = 0; first < count; first += kAtOnce) {
    const float* some[kAtOnce];
    for (int k = 0; k < kAtOnce; ++k) some[k] = feature(first + k < count ? first + k : first);
    double means[kAtOnce];
    block_means(rows, means, [&](int t, float* sums) {
      for (int k = 0; k < kAtOnce; ++k) sums[k] += target[t] * some[k][t];
    });
    for (int k = 0; k < kAtOnce; ++k)
      if (first + k < count) use(first + k, means[k]);
  }
}

// A ridge regression on a few features. It lives in shared memory.
struct SmallFit {
  const float* features[kMostSpreadFeatures];
  double lower[kMostSpreadFeatures][kMostSpreadFeatures];
  double step[kMostSpreadFeatures];
  float slopes[kMostSpreadFeatures];

  __device__ void factorise(int count, int rows) {
    __syncthreads();
    const auto feature = [&](int j) { return features[j]; };
    for (int i = 0; i < count; ++i)
      for_products(features[i], i + 1, rows, feature, [&](int j, double left) {
        if (threadIdx.x != 0) return;
        for (int k = 0; k < j; ++k) left -= lower[i][k] * lower[j][k];
        lower[i][j] = j < i ? left / lower[j][j] : sqrt(fmax(left + kSpreadRidge, kTiny));
        slopes[i] = 0;
      });
  }

  // Adds the slopes of `target` to those so far.
  __device__ void add_slopes(const float* target, int count, int rows) {
    const auto feature = [&](int i) { return features[i]; };
    for_products(target, count, rows, feature, [&](int i, double left) {
      if (threadIdx.x != 0) return;
      for (int k = 0; k < i; ++k) left -= lower[i][k] * step[k];
      step[i] = left / lower[i][i];
    });
    for (int i = count - 1; threadIdx.x == 0 && i >= 0; --i) {
      slopes[i] += step[i] /= lower[i][i];
      for (int k = 0; k < i; ++k) step[k] -= lower[i][k] * step[i];
    }
    __syncthreads();
  }

  __device__ float fitted(int count, int t) const {
    float sum = 0;
    for (int k = 0; k < count; ++k) sum += slopes[k] * features[k][t];
    return sum;
  }
};

__device__ inline double line_entropy(const float* x, int rows, Moments found) {
  const float mean = found.mean, rescale = reciprocal_root(found.variance);
  double means[2];
  block_means(rows, means, [&](int t, float* sums) {
    const float u = (x[t] - mean) * rescale;
    sums[0] += fabsf(u) + logf(0.5f + 0.5f * expf(-2 * fabsf(u))), sums[1] += u * expf(-u * u / 2);
  });
  return entropy_from({means[0], means[1]});
}

__device__ inline float mass_beyond(float bins) {
  return erfcf(bins / (kBinsPerWidth * sqrtf(2))) / 2;
}

// Overwrites x.
__device__ inline double kernel_entropy(float* x, int rows, double bandwidth) {
  // Masses are added as integers, so that the order of the threads cannot change their sum. Shared
  // memory adds only 32 bits in one step.
  __shared__ unsigned masses[kBins];
  __shared__ float taps[2 * kReach + 1];
  const unsigned unit = 0xffffffffu / (rows < 1024 ? 1024 : rows);
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) masses[bin] = 0;
  if (const float k = int(threadIdx.x) - kReach; k <= kReach)
    taps[threadIdx.x] = expf(-k * k / (2 * kBinsPerWidth * kBinsPerWidth));
  const float mean = block_mean(rows, [&](int t) { return x[t]; });
  const float scale = 2 * block_mean(rows, [&](int t) { return fabsf(x[t] - mean); }) + kTiny;
  double means[3];
  block_means(rows, means, [&](int t, float* sums) {
    const float u = (x[t] - mean) / scale, squashed = x[t] = asinhf(u);
    sums[0] += logf(1 + u * u) / 2, sums[1] += squashed, sums[2] += squashed * squashed;
  });
  const float spread = sqrt(fmax(means[2] - means[1] * means[1], kTiny));
  const float step = float(bandwidth) * spread * powf(rows, -0.2f) / kBinsPerWidth;

  float highest = -kHalfGrid, lowest = kHalfGrid;
  for (int t = threadIdx.x; t < rows; t += blockDim.x) {
    const float place = fminf(fmaxf(x[t] / step, -kHalfGrid), kHalfGrid), below = floorf(place);
    const unsigned upper = rintf((place - below) * unit);
    unsigned* own = masses + int(below) + kHalfGrid + kReach;
    atomicAdd(own, unit - upper), atomicAdd(own + 1, upper);
    highest = fmaxf(highest, place), lowest = fminf(lowest, place);
  }
  double most = highest, negated_least = -lowest;
  int64_t unused = 0;
  block_best(most, unused), block_best(negated_least, unused);

  double total[1] = {0};
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
    if (masses[bin] == 0) continue;
    float density = 0, all = 0;
    for (int k = -kReach; k <= kReach; ++k)
      all += taps[k + kReach],
          density += taps[k + kReach] * (bin + k < kBins ? masses[bin + k] : 0);
    const int place = bin - kHalfGrid - kReach;
    const float inside = 1 - mass_beyond(place + negated_least) - mass_beyond(most - place);
    const float share = density / (all * unit * rows * fmaxf(inside, kLeastInside));
    total[0] += double(masses[bin]) * logf(share);
  }
  block_sum(total);
  return means[0] + log(double(scale) * step) - total[0] / unit / rows;
}

// One job, with room for three columns.
struct Job {
  const NodeJobs& batch;
  const int64_t* parents;
  int count;
  float *residual, *scratch, *scaled;

  __device__ const int64_t* node(int k) const { return batch.nodes + parents[k] * kNodeFields; }
  __device__ const float* spread(int k, int at) const {
    return batch.floats + (node(k)[kSpreadFirst] + at) * batch.rows;
  }
  __device__ bool is_numeric(int k) const { return node(k)[kSpreadWidth] && !node(k)[kNominal]; }

  // Takes the best product of two parents out of the residual, if it pays. Returns what it paid.
  __device__ double remove_interaction(SmallFit& fit, double variance) const {
    const int rows = batch.rows;
    double most = 0;
    int pair[2] = {-1, -1};
    for (int a = 0; a < count; ++a)
      for (int b = a + 1; b < count; ++b) {
        if (!is_numeric(a) || !is_numeric(b)) continue;
        const float *x = spread(a, 0), *y = spread(b, 0);
        double means[3];
        block_means(rows, means, [&](int t, float* sums) {
          const float product = x[t] * y[t];
          sums[0] += product, sums[1] += product * product, sums[2] += product * residual[t];
        });
        const double explained = means[2] * means[2] / (means[1] - means[0] * means[0] + kTiny);
        if (explained > most) most = explained, pair[0] = a, pair[1] = b;
      }
    if (pair[0] < 0) return 0;
    int size = 0;
    for (int end = 0; end < 2; ++end)
      for (int at = 0; at < 2 && at < node(pair[end])[kSpreadWidth]; ++at, ++size)
        if (threadIdx.x == 0) fit.features[size] = spread(pair[end], at);
    const float *x = spread(pair[0], 0), *y = spread(pair[1], 0);
    for (int t = threadIdx.x; t < rows; t += blockDim.x) scratch[t] = x[t] * y[t];
    fit.factorise(size, rows), fit.add_slopes(scratch, size, rows);
    double novel[3];
    block_means(rows, novel, [&](int t, float* sums) {
      const float own = scratch[t] -= fit.fitted(size, t);
      sums[0] += own, sums[1] += own * own, sums[2] += own * residual[t];
    });
    const float mean = novel[0], slope = novel[2] / (novel[1] - mean * mean + kSpreadRidge);
    if (!(slope * novel[2] > 4 * batch.penalty * variance)) return 0;
    for (int t = threadIdx.x; t < rows; t += blockDim.x) residual[t] -= slope * (scratch[t] - mean);
    return 2 * batch.penalty;
  }

  __device__ Moments excess_of(const float* x, double level) const {
    return block_moments(batch.rows, [&, rescale = float(1 / level)](int t) {
      return scratch[t] = fminf(fabsf(x[t]) * rescale, float(kMostExcess)) - 1;
    });
  }

  __device__ double flexible_loss(SmallFit& fit, Moments found) const {
    const int rows = batch.rows;
    for (int t = threadIdx.x; t < rows; t += blockDim.x) residual[t] -= float(found.mean);
    const double paid = remove_interaction(fit, found.variance);
    double level = block_mean(rows, [&](int t) { return fabsf(residual[t]); }) + kTiny;
    Moments excess = excess_of(residual, level);
    int size = 0;
    for (int k = 0; k < count; ++k) {
      const int width = node(k)[kSpreadWidth];
      double explained = 0;
      for_products(
          scratch, width, rows, [&](int at) { return spread(k, at); },
          [&](int, double crossed) { explained += crossed * crossed; });
      if (!(explained > 2 * excess.variance * batch.penalty * width)) continue;
      for (int at = 0; at < width; ++at, ++size)
        if (threadIdx.x == 0) fit.features[size] = spread(k, at);
    }
    if (size == 0) return paid + kernel_entropy(residual, rows, batch.bandwidth);

    fit.factorise(size, rows);
    double log_scale = 0;
    for (int step = 0; step < kSpreadSteps; ++step) {
      if (step > 0) excess = excess_of(scaled, level);
      level *= expf(excess.mean);
      fit.add_slopes(scratch, size, rows);
      log_scale = block_mean(rows, [&](int t) {
        const float own = fit.fitted(size, t);
        return scaled[t] = residual[t] * expf(-own), own;
      });
    }
    const double changing = kernel_entropy(scaled, rows, batch.bandwidth) + log_scale;
    const double even = kernel_entropy(residual, rows, batch.bandwidth);
    return paid + fmin(even, changing + batch.penalty * size);
  }
};

__global__ void __launch_bounds__(kMostThreads)
    job_losses(NodeJobs batch, float* workspace, double* losses) {
  __shared__ SmallFit fit;
  const int64_t rows = batch.rows, most_terms = batch.most_terms;
  float* room = workspace + 3 * rows * blockIdx.x;
  for (int64_t number = blockIdx.x; number < batch.count; number += gridDim.x) {
    const int64_t* listed = batch.jobs + number * (1 + 2 * most_terms + batch.most_parents);
    const int64_t *child = batch.nodes + listed[0] * kNodeFields, *terms = listed + 1;
    Job job{batch, terms + most_terms, 0, room, room + rows, room + 2 * rows};
    const auto* weights = reinterpret_cast<const double*>(job.parents + batch.most_parents);
    while (job.count < batch.most_parents && job.parents[job.count] >= 0) ++job.count;
    int width = 0;
    while (width < most_terms && terms[width] >= 0) ++width;
    const double* target = batch.features + child[kTarget] * rows;
    const Moments found = block_moments(rows, [&](int t) {
      double left = target[t];
#pragma unroll 4
      for (int k = 0; k < width; ++k) left -= weights[k] * batch.features[terms[k] * rows + t];
      return room[t] = float(left);
    });
    const double loss =
        child[kLikelihood] ? job.flexible_loss(fit, found) : line_entropy(room, rows, found);
    if (threadIdx.x == 0) losses[number] = loss;
  }
}

}  // namespace torchlingam::cuda
