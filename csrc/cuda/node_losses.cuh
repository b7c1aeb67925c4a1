// The losses of lines and of the flexible family, a block for each job. No job is padded.
// torchlingam/ops/flexible_loss.py has the same steps, and the reasons for the constants.
#pragma once

#include "block.cuh"
#include "launches.h"

namespace torchlingam::cuda {

inline constexpr double kMostExcess = 6, kSpreadRidge = 1e-3, kLeastInside = 0.25, kTiny = 1e-12;
inline constexpr int kSpreadSteps = 4, kBinsPerWidth = 4, kReach = 16, kHalfGrid = 1024;
inline constexpr int kBins = 2 * (kHalfGrid + kReach + 1);
// Masses are added as integers, so that the order of the threads cannot change their sum.
inline constexpr double kMassUnit = 0x1p36;

struct Moments {
  double mean, variance;
};

// A thread reads and writes only its own rows, so passes need no barrier between them.
template <class Value>
__device__ Moments block_moments(int64_t rows, Value value) {
  double sums[2] = {};
  for (int64_t t = threadIdx.x; t < rows; t += kThreads) {
    const double x = value(t);
    sums[0] += x, sums[1] += x * x;
  }
  block_sum(sums);
  return {sums[0] / rows, sums[1] / rows - sums[0] / rows * sums[0] / rows};
}

template <class Value>
__device__ double block_mean(int64_t rows, Value value) {
  return block_moments(rows, value).mean;
}

// A ridge regression on a few features. It lives in shared memory.
struct SmallFit {
  const double* features[kMostSpreadFeatures];
  double lower[kMostSpreadFeatures][kMostSpreadFeatures];
  double step[kMostSpreadFeatures], slopes[kMostSpreadFeatures];

  __device__ void factorise(int count, int64_t rows) {
    __syncthreads();
    for (int i = 0; i < count; ++i)
      for (int j = 0; j <= i; ++j) {
        double left = block_dot(features[i], features[j], rows) / rows + (i == j) * kSpreadRidge;
        if (threadIdx.x != 0) continue;
        for (int k = 0; k < j; ++k) left -= lower[i][k] * lower[j][k];
        lower[i][j] = j < i ? left / lower[j][j] : sqrt(fmax(left, kTiny));
        slopes[i] = 0;
      }
  }

  // Adds the slopes of `target` to those so far.
  __device__ void add_slopes(const double* target, int count, int64_t rows) {
    for (int i = 0; i < count; ++i) {
      double left = block_dot(features[i], target, rows) / rows;
      if (threadIdx.x != 0) continue;
      for (int k = 0; k < i; ++k) left -= lower[i][k] * step[k];
      step[i] = left / lower[i][i];
    }
    for (int i = count - 1; threadIdx.x == 0 && i >= 0; --i) {
      slopes[i] += step[i] /= lower[i][i];
      for (int k = 0; k < i; ++k) step[k] -= lower[i][k] * step[i];
    }
    __syncthreads();
  }

  __device__ double fitted(int count, int64_t t) const {
    double sum = 0;
    for (int k = 0; k < count; ++k) sum += slopes[k] * features[k][t];
    return sum;
  }
};

__device__ inline double line_entropy(const double* x, int64_t rows) {
  const Moments found = block_moments(rows, [&](int64_t t) { return x[t]; });
  const double rescale = reciprocal_root(found.variance);
  double sums[2] = {};
  for (int64_t t = threadIdx.x; t < rows; t += kThreads) {
    const double u = (x[t] - found.mean) * rescale;
    sums[0] += fabs(u) + log1p(exp(-2 * fabs(u))) - kLn2, sums[1] += u * exp(-u * u / 2);
  }
  block_sum(sums);
  return entropy_from({sums[0] / rows, sums[1] / rows});
}

__device__ inline double mass_beyond(double bins) {
  return erfc(bins / (kBinsPerWidth * sqrt(2.0))) / 2;
}

// Overwrites x.
__device__ inline double kernel_entropy(double* x, int64_t rows, double bandwidth) {
  __shared__ Count masses[kBins];
  for (int bin = threadIdx.x; bin < kBins; bin += kThreads) masses[bin] = 0;
  const double mean = block_mean(rows, [&](int64_t t) { return x[t]; });
  const double scale = 2 * block_mean(rows, [&](int64_t t) { return fabs(x[t] -= mean); }) + kTiny;
  const double log_slope = block_mean(rows, [&](int64_t t) { return log(hypot(x[t], scale)); });
  const Moments squashed = block_moments(rows, [&](int64_t t) { return x[t] = asinh(x[t] / scale); });
  const double step =
      bandwidth * sqrt(fmax(squashed.variance, kTiny)) * pow(double(rows), -0.2) / kBinsPerWidth;

  double most = 0, negated_least = -kBins;
  for (int64_t t = threadIdx.x; t < rows; t += kThreads) {
    const double place = fmin(fmax(x[t] / step, double(-kHalfGrid)), double(kHalfGrid)) + kHalfGrid + kReach;
    const int bin = int(place);
    const Count upper = Count((place - bin) * kMassUnit);
    atomicAdd(&masses[bin], Count(kMassUnit) - upper), atomicAdd(&masses[bin + 1], upper);
    most = fmax(most, place), negated_least = fmax(negated_least, -place);
  }
  int64_t unused = 0;
  block_best(most, unused), block_best(negated_least, unused);

  double total[1] = {0};
  for (int bin = threadIdx.x; bin < kBins; bin += kThreads) {
    if (masses[bin] == 0) continue;
    double density = 0, taps = 0;
    for (int k = -kReach; k <= kReach; ++k) {
      const double tap = exp(-0.5 * k * k / (kBinsPerWidth * kBinsPerWidth));
      taps += tap, density += tap * (bin + k < kBins ? masses[bin + k] : 0);
    }
    const double inside = 1 - mass_beyond(bin + negated_least) - mass_beyond(most - bin);
    total[0] += masses[bin] / kMassUnit * log(density / taps / kMassUnit / fmax(inside, kLeastInside));
  }
  block_sum(total);
  return log_slope + log(step * rows) - total[0] / rows;
}

// One job, with room for three columns.
struct Job {
  const NodeJobs& batch;
  const int64_t* parents;
  int count;
  double *residual, *scratch, *scaled;

  __device__ const double* feature(int64_t index) const { return batch.features + index * batch.rows; }
  __device__ const int64_t* node(int k) const { return batch.nodes + parents[k] * kNodeFields; }
  __device__ const double* spread(int k, int at) const { return feature(node(k)[kSpreadFirst] + at); }
  __device__ bool is_numeric(int k) const { return node(k)[kSpreadWidth] && !node(k)[kNominal]; }

  // Takes the best product of two parents out of the residual, if it pays. Returns what it paid.
  __device__ double remove_interaction(SmallFit& fit, double variance) const {
    const int64_t rows = batch.rows;
    double most = 0;
    int pair[2] = {-1, -1};
    for (int a = 0; a < count; ++a)
      for (int b = a + 1; b < count; ++b) {
        if (!is_numeric(a) || !is_numeric(b)) continue;
        const double *x = spread(a, 0), *y = spread(b, 0);
        const Moments own = block_moments(rows, [&](int64_t t) { return scratch[t] = x[t] * y[t]; });
        const double crossed = block_dot(scratch, residual, rows);
        const double explained = crossed * crossed / (own.variance + kTiny);
        if (explained > most) most = explained, pair[0] = a, pair[1] = b;
      }
    if (pair[0] < 0) return 0;
    int size = 0;
    for (int end = 0; end < 2; ++end)
      for (int at = 0; at < 2 && at < node(pair[end])[kSpreadWidth]; ++at, ++size)
        if (threadIdx.x == 0) fit.features[size] = spread(pair[end], at);
    const double *x = spread(pair[0], 0), *y = spread(pair[1], 0);
    for (int64_t t = threadIdx.x; t < rows; t += kThreads) scratch[t] = x[t] * y[t];
    fit.factorise(size, rows), fit.add_slopes(scratch, size, rows);
    const Moments novel = block_moments(rows, [&](int64_t t) { return scratch[t] -= fit.fitted(size, t); });
    const double covariance = block_dot(scratch, residual, rows) / rows;
    const double slope = covariance / (novel.variance + kSpreadRidge);
    if (!(slope * covariance > 4 * batch.penalty * variance)) return 0;
    for (int64_t t = threadIdx.x; t < rows; t += kThreads) residual[t] -= slope * (scratch[t] - novel.mean);
    return 2 * batch.penalty;
  }

  __device__ Moments excess_of(const double* x, double level) const {
    return block_moments(batch.rows, [&](int64_t t) {
      return scratch[t] = fmin(fabs(x[t]) / level, double(kMostExcess)) - 1;
    });
  }

  __device__ double flexible_loss(SmallFit& fit) const {
    const int64_t rows = batch.rows;
    const double mean = block_mean(rows, [&](int64_t t) { return residual[t]; });
    const Moments centred = block_moments(rows, [&](int64_t t) { return residual[t] -= mean; });
    const double paid = remove_interaction(fit, centred.variance);
    double level = block_mean(rows, [&](int64_t t) { return fabs(residual[t]); }) + kTiny;
    Moments excess = excess_of(residual, level);
    int size = 0;
    for (int k = 0; k < count; ++k) {
      const int width = node(k)[kSpreadWidth];
      double explained = 0;
      for (int at = 0; at < width; ++at) {
        const double crossed = block_dot(spread(k, at), scratch, rows) / rows;
        explained += crossed * crossed;
      }
      if (!(explained > 2 * excess.variance * batch.penalty * width)) continue;
      for (int at = 0; at < width; ++at, ++size)
        if (threadIdx.x == 0) fit.features[size] = spread(k, at);
    }
    if (size == 0) return paid + kernel_entropy(residual, rows, batch.bandwidth);

    fit.factorise(size, rows);
    double log_scale = 0;
    for (int step = 0; step < kSpreadSteps; ++step) {
      if (step > 0) excess = excess_of(scaled, level);
      level *= exp(excess.mean);
      fit.add_slopes(scratch, size, rows);
      log_scale = block_mean(rows, [&](int64_t t) {
        const double own = fit.fitted(size, t);
        return scaled[t] = residual[t] * exp(-own), own;
      });
    }
    const double changing = kernel_entropy(scaled, rows, batch.bandwidth) + log_scale;
    return paid + fmin(kernel_entropy(residual, rows, batch.bandwidth), changing + batch.penalty * size);
  }
};

__global__ void job_losses(NodeJobs batch, double* workspace, double* losses) {
  __shared__ SmallFit fit;
  double* room = workspace + 3 * batch.rows * blockIdx.x;
  for (int64_t number = blockIdx.x; number < batch.count; number += gridDim.x) {
    const int64_t* listed = batch.jobs + number * (1 + batch.most_terms + batch.most_parents);
    const int64_t *child = batch.nodes + listed[0] * kNodeFields, *terms = listed + 1;
    const double* weights = batch.weights + number * batch.most_terms;
    Job job{batch, terms + batch.most_terms, 0, room, room + batch.rows, room + 2 * batch.rows};
    while (job.count < batch.most_parents && job.parents[job.count] >= 0) ++job.count;
    for (int64_t t = threadIdx.x; t < batch.rows; t += kThreads) {
      double left = job.feature(child[kTarget])[t];
      for (int64_t k = 0; k < batch.most_terms && terms[k] >= 0; ++k)
        left -= weights[k] * job.feature(terms[k])[t];
      room[t] = left;
    }
    const double loss = child[kLikelihood] ? job.flexible_loss(fit) : line_entropy(room, batch.rows);
    if (threadIdx.x == 0) losses[number] = loss;
  }
}

}  // namespace torchlingam::cuda
