// The passes over rows that the node losses are made of.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

using Doubles = Vector<double>;
constexpr int kWidth = kLanes<double>;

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

__attribute__((flatten)) double weighted_logs(const double* weights, const double* x,
                                              int64_t size) {
  Doubles sum{};
  for_each_vector<double>(0, size, [&](int64_t at, int64_t lanes) {
    sum += load(weights + at, lanes) * logarithm<double>(load(x + at, lanes) + 0x1p-199);
  });
  return sum_lanes<double>(sum);
}

}  // namespace

extern const ScoreKernels score_kernels{
    combine<double>, candidates<double>, candidates<float>, multiply<double>,
    moments,         standardise,        weighted_logs};

}  // namespace torchlingam::TORCHLINGAM_ISA
