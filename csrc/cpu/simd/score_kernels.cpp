// The passes over rows that the node losses are made of.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

using Doubles = Vector<double>;
constexpr int kWidth = kLanes<double>;

TORCHLINGAM_INLINE Doubles magnitude(Doubles x) { return -negative_magnitude<double>(x); }

TORCHLINGAM_INLINE Doubles exponential(Doubles x) {
  const Doubles limit = broadcast(200.0), power = x * (1 / kLn2);
  return exp2_negative<double>(power > limit ? limit : power < -limit ? -limit : power);
}

TORCHLINGAM_INLINE Doubles root(Doubles x) {
  for (int lane = 0; lane < kWidth; ++lane) x[lane] = __builtin_sqrt(x[lane]);
  return x;
}

template <int kParts, class Real>
TORCHLINGAM_INLINE Candidate* scan_tile(const Scan<Real>& scan, int64_t at, int64_t lanes,
                                        Candidate* out) {
  Vector<Real> covariance[kParts], novel[kParts];
  const auto entry = [&](const Real* row, int part) {
    return load(row + at + part * kLanes<Real>, lanes);
  };
  for (int part = 0; part < kParts; ++part)
    covariance[part] = entry(scan.rows[scan.count], part),
    novel[part] = entry(scan.variances, part);
  for (int64_t k = 0; k < scan.count; ++k) {
    Vector<Real> loading[kParts] = {};
    for (int64_t j = 0; j <= k; ++j)
      for (int part = 0; part < kParts; ++part)
        loading[part] += scan.whitening[k * scan.count + j] * entry(scan.rows[j], part);
    for (int part = 0; part < kParts; ++part) {
      novel[part] -= loading[part] * loading[part];
      covariance[part] -= scan.weights[k] * entry(scan.rows[k], part);
    }
  }
  uint64_t passes = 0;
  for (int part = 0; part < kParts; ++part)
    passes |=
        lane_bits<Real>((covariance[part] * covariance[part] > scan.least_gain * novel[part]) |
                        (novel[part] < scan.least_novel))
        << part * kLanes<Real>;
  if (lanes < kLanes<Real>) passes &= (uint64_t{1} << lanes) - 1;
  if (!passes) return out;
  Real flat[2][kParts * kLanes<Real>];
  for (int part = 0; part < kParts; ++part) {
    store(flat[0] + part * kLanes<Real>, covariance[part]);
    store(flat[1] + part * kLanes<Real>, novel[part]);
  }
  for (; passes; passes &= passes - 1) {
    const int place = __builtin_ctzll(passes);
    *out++ = {at + place, flat[0][place], flat[1][place]};
  }
  return out;
}

template <class Real>
__attribute__((flatten)) int64_t candidates(const Scan<Real>& scan, Candidate* out) {
  constexpr int kParts = 4, kLine = 64 / sizeof(Real), kAhead = 12 * kLine;
  Candidate* end = out;
  int64_t at = 0;
  for (; at + kParts * kLanes<Real> <= scan.features; at += kParts * kLanes<Real>) {
    // A wide Gram matrix outgrows the cache, and the processor follows few rows at once.
    for (int64_t k = 0; k <= scan.count && at + 2 * kAhead <= scan.features; ++k)
      for (int line = 0; line < kParts * kLanes<Real>; line += kLine)
        __builtin_prefetch(scan.rows[k] + at + kAhead + line);
    end = scan_tile<kParts>(scan, at, kLanes<Real>, end);
  }
  for_each_vector<Real>(at, scan.features,
                        [&](int64_t i, int64_t lanes) { end = scan_tile<1>(scan, i, lanes, end); });
  return end - out;
}

void multiply(double* __restrict out, const double* x, const double* y, int64_t size) {
  for (int64_t i = 0; i < size; ++i) out[i] = x[i] * y[i];
}

// As for_each_vector, with a number that takes turns. One running sum would wait on its own
// latency.
constexpr int kSums = 4;
template <class Step>
TORCHLINGAM_INLINE void in_turns(int64_t size, Step step) {
  int64_t at = 0;
  for (; at + kSums * kWidth <= size; at += kSums * kWidth)
    for (int turn = 0; turn < kSums; ++turn) step(at + turn * kWidth, kWidth, turn);
  for_each_vector<double>(at, size, [&](int64_t i, int64_t lanes) { step(i, lanes, 0); });
}

TORCHLINGAM_INLINE double total(const Doubles (&sums)[kSums]) {
  return sum_lanes<double>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

__attribute__((flatten)) MeanAndVariance moments(const double* x, int64_t size) {
  Doubles sums[kSums] = {}, squares[kSums] = {};
  in_turns(size, [&](int64_t at, int64_t lanes, int turn) {
    const Doubles value = load(x + at, lanes);
    sums[turn] += value, squares[turn] += value * value;
  });
  const double mean = total(sums) / size;
  return {mean, total(squares) / size - mean * mean};
}

void standardise(float* __restrict out, const double* __restrict x, double mean, double rescale,
                 int64_t size) {
  for (int64_t i = 0; i < size; ++i) out[i] = static_cast<float>((x[i] - mean) * rescale);
}

__attribute__((flatten)) double centre(double* x, double mean, int64_t size) {
  for (int64_t i = 0; i < size; ++i) x[i] -= mean;
  Doubles sums[kSums] = {};
  in_turns(size, [&](int64_t at, int64_t lanes, int turn) {
    sums[turn] += magnitude(load(x + at, lanes));
  });
  return total(sums) / size;
}

__attribute__((flatten)) void divide_by_scale(double* out, const double* x, const double* log_scale,
                                              int64_t size) {
  for_each_vector<double>(0, size, [&](int64_t at, int64_t lanes) {
    store(out + at, load(x + at, lanes) * exponential(-load(log_scale + at, lanes)), lanes);
  });
}

__attribute__((flatten)) void excess(double* out, const double* x, double rescale, double most,
                                     int64_t size) {
  for_each_vector<double>(0, size, [&](int64_t at, int64_t lanes) {
    const Doubles ratio = magnitude(load(x + at, lanes)) * rescale;
    store(out + at, (ratio > most ? broadcast(most) : ratio) - 1, lanes);
  });
}

__attribute__((flatten)) double squash(double* x, double rescale, int64_t size) {
  // No value is more than `size` mean deviations, so a product of this many stays finite.
  constexpr int64_t kBlock = 16 * kWidth;
  Doubles log_slopes{};
  for (int64_t begin = 0; begin < size; begin += kBlock) {
    const int64_t end = begin + kBlock < size ? begin + kBlock : size;
    Doubles slopes = broadcast(1.0);
    for_each_vector<double>(begin, end, [&](int64_t at, int64_t lanes) {
      const Doubles value = load(x + at, lanes) * rescale, hypotenuse = root(1 + value * value);
      const Doubles size_of = logarithm<double>(magnitude(value) + hypotenuse);
      store(x + at, value < 0 ? -size_of : size_of, lanes);
      slopes *= hypotenuse;
    });
    log_slopes += logarithm<double>(slopes);
  }
  return sum_lanes<double>(log_slopes) / size;
}

__attribute__((flatten)) Range to_grid(double* x, double rescale, double reach, double middle,
                                       int64_t size) {
  const Doubles limit = broadcast(reach);
  Doubles least = limit, most = -limit;
  for_each_vector<double>(0, size, [&](int64_t at, int64_t lanes) {
    Doubles place = load(x + at, lanes) * rescale;
    for (int lane = lanes; lane < kWidth; ++lane) place[lane] = place[0];
    place = place < limit ? place : limit, place = place > -limit ? place : -limit;
    least = place < least ? place : least, most = place > most ? place : most;
    store(x + at, place + middle, lanes);
  });
  Range range{least[0], most[0]};
  for (int lane = 1; lane < kWidth; ++lane) {
    if (least[lane] < range.least) range.least = least[lane];
    if (most[lane] > range.most) range.most = most[lane];
  }
  return {range.least + middle, range.most + middle};
}

TORCHLINGAM_INLINE Doubles clamped(Doubles x, double least, double most) {
  return x < least ? broadcast(least) : x > most ? broadcast(most) : x;
}

// For any x over 2^-200.
TORCHLINGAM_INLINE Doubles any_logarithm(Doubles x) {
  return logarithm<double>(x * 0x1p200) - 200 * kLn2;
}

__attribute__((flatten)) double weighted_logs(const double* weights, const double* x,
                                              int64_t size) {
  Doubles sum{};
  for_each_vector<double>(0, size, [&](int64_t at, int64_t lanes) {
    sum += load(weights + at, lanes) * any_logarithm(load(x + at, lanes) + 0x1p-199);
  });
  return sum_lanes<double>(sum);
}

__attribute__((flatten)) double draw_within(double* out, const double* x,
                                            const Intervals& intervals, double centre, double scale,
                                            int64_t size) {
  constexpr double kReach = 12, kLeastWidth = 1e-6;
  const double rescale = 1 / scale;
  Doubles sum{};
  for_each_vector<double>(0, size, [&](int64_t at, int64_t lanes) {
    const Doubles value = load(x + at, lanes);
    const Doubles middle = clamped((value - centre) * rescale, -kReach, kReach);
    const auto width = [&](const double* ends) {
      return clamped(load(ends + at, lanes) * rescale, kLeastWidth, 2 * kReach);
    };
    const Doubles low = 1 / (1 + exponential(width(intervals.below) - middle));
    const Doubles mass = 1 / (1 + exponential(-middle - width(intervals.above))) - low;
    const Doubles chance = low + load(intervals.quantiles + at, lanes) * mass;
    store(out + at, value + scale * (any_logarithm(chance / (1 - chance)) - middle), lanes);
    Doubles density = chance * (1 - chance) * rescale / mass;
    for (int lane = lanes; lane < kWidth; ++lane) density[lane] = 1;
    sum += any_logarithm(density);
  });
  return sum_lanes<double>(sum) / size;
}

}  // namespace

extern const ScoreKernels score_kernels{combine<double>,
                                        candidates<double>,
                                        candidates<float>,
                                        multiply,
                                        moments,
                                        standardise,
                                        centre,
                                        divide_by_scale,
                                        excess,
                                        squash,
                                        to_grid,
                                        weighted_logs,
                                        draw_within};

}  // namespace torchlingam::TORCHLINGAM_ISA
