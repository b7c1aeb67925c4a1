// Passes over rows in float32, which reads and works on twice as many at once.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

using Floats = Vector<float>;

// A lane adds up few terms in float, so the sums keep their digits.
constexpr int64_t kWidth = kLanes<float>, kBlock = 64 * kWidth;

// Of term(offset, count) over the vectors. The lanes past `count` are left out.
template <int kSums = 1, class Term>
TORCHLINGAM_INLINE double mean_of(int64_t size, Term term) {
  double total = 0;
  for (int64_t begin = 0; begin < size; begin += kBlock) {
    const int64_t end = begin + kBlock < size ? begin + kBlock : size;
    Floats sums[kSums] = {};
    int64_t at = begin;
    for (; at + kSums * kWidth <= end; at += kSums * kWidth)
      for (int k = 0; k < kSums; ++k) sums[k] += term(at + k * kWidth, kWidth);
    for_each_vector<float>(at, end, [&](int64_t i, int64_t lanes) {
      Floats last = term(i, lanes);
      for (int lane = lanes; lane < kWidth; ++lane) last[lane] = 0;
      sums[0] += last;
    });
    for (int k = 1; k < kSums; ++k) sums[0] += sums[k];
    total += sum_lanes<float>(sums[0]);
  }
  return total / size;
}

TORCHLINGAM_INLINE Floats magnitude(Floats x) { return -negative_magnitude<float>(x); }

TORCHLINGAM_INLINE Floats clamped(Floats x, float least, float most) {
  x = x < least ? broadcast(least) : x;
  return x > most ? broadcast(most) : x;
}

TORCHLINGAM_INLINE Floats exponential(Floats x) {
  return exp2_negative<float>(clamped(x * float(1 / kLn2), -60, 60));
}

__attribute__((flatten)) double mean(const float* x, int64_t size) {
  return mean_of<4>(size, [&](int64_t at, int64_t lanes) { return load(x + at, lanes); });
}

__attribute__((flatten)) double mean_product(const float* x, const float* y, int64_t size) {
  return mean_of<4>(size, [&](int64_t at, int64_t n) { return load(x + at, n) * load(y + at, n); });
}

__attribute__((flatten)) Powers powers(const float* x, float shift, int64_t size) {
  double totals[4] = {};
  for (int64_t at = 0; at < size;) {
    const int64_t end = at + kBlock < size ? at + kBlock : size;
    Floats even[4] = {}, odd[4] = {};  // one running sum would wait on its own latency
    const auto add = [&](Floats(&sums)[4], int64_t place, int64_t lanes) {
      Floats value = load(x + place, lanes) - shift;
      for (int lane = lanes; lane < kWidth; ++lane) value[lane] = 0;
      const Floats square = value * value;
      sums[0] += value, sums[1] -= negative_magnitude<float>(value);
      sums[2] += square, sums[3] += square * square;
    };
    for (; at + 2 * kWidth <= end; at += 2 * kWidth)
      add(even, at, kWidth), add(odd, at + kWidth, kWidth);
    for_each_vector<float>(at, end, [&](int64_t i, int64_t lanes) { add(even, i, lanes); });
    for (int k = 0; k < 4; ++k) totals[k] += sum_lanes<float>(even[k] + odd[k]);
    at = end;
  }
  return {totals[0] / size, totals[1] / size, totals[2] / size, totals[3] / size};
}

void scale(float* x, float shift, float rescale, int64_t size) {
  for (int64_t i = 0; i < size; ++i) x[i] = (x[i] - shift) * rescale;
}

__attribute__((flatten)) void tanh(float* out, const float* x, float shift, float rescale,
                                   int64_t size) {
  for_each_vector<float>(0, size, [&](int64_t at, int64_t lanes) {
    const Floats value = (load(x + at, lanes) - shift) * rescale;
    const Floats power = negative_magnitude<float>(value * float(kInputScale));
    const Floats decay = exp2_negative<float>(at_least<float>(-32, power));
    store(out + at, (value < 0 ? decay - 1 : 1 - decay) / (1 + decay), lanes);
  });
}

__attribute__((flatten)) void divide_by_scale(float* out, const float* x, const float* log_scale,
                                              int64_t size) {
  for_each_vector<float>(0, size, [&](int64_t at, int64_t lanes) {
    store(out + at, load(x + at, lanes) * exponential(-load(log_scale + at, lanes)), lanes);
  });
}

__attribute__((flatten)) void excess(float* out, const float* x, float rescale, float most,
                                     int64_t size) {
  for_each_vector<float>(0, size, [&](int64_t at, int64_t lanes) {
    const Floats ratio = magnitude(load(x + at, lanes)) * rescale;
    store(out + at, (ratio > most ? broadcast(most) : ratio) - 1, lanes);
  });
}

__attribute__((flatten)) double asinh(float* x, float shift, float rescale, int64_t size) {
  return mean_of(size, [&](int64_t at, int64_t lanes) {
    const Floats value = (load(x + at, lanes) - shift) * rescale;
    Floats hypotenuse = 1 + value * value;
    for (int lane = 0; lane < kWidth; ++lane) hypotenuse[lane] = __builtin_sqrtf(hypotenuse[lane]);
    const Floats size_of = logarithm<float>(magnitude(value) + hypotenuse);
    store(x + at, value < 0 ? -size_of : size_of, lanes);
    return logarithm<float>(hypotenuse);
  });
}

__attribute__((flatten)) Range to_grid(float* x, float rescale, float reach, float middle,
                                       int64_t size) {
  Floats least = broadcast(middle + reach), most = broadcast(middle - reach);
  for_each_vector<float>(0, size, [&](int64_t at, int64_t lanes) {
    Floats place = load(x + at, lanes) * rescale;
    for (int lane = lanes; lane < kWidth; ++lane) place[lane] = place[0];
    place = place < reach ? place : broadcast(reach);  // also for a NaN
    place = (place > -reach ? place : broadcast(-reach)) + middle;
    least = place < least ? place : least, most = place > most ? place : most;
    store(x + at, place, lanes);
  });
  Range range{least[0], most[0]};
  for (int lane = 1; lane < kWidth; ++lane) {
    if (least[lane] < range.least) range.least = least[lane];
    if (most[lane] > range.most) range.most = most[lane];
  }
  return range;
}

// In odds, since a difference of two chances would lose a narrow interval's mass.
__attribute__((flatten)) double draw_within(float* out, const float* x, const Intervals& intervals,
                                            float centre, float scale, int64_t size) {
  constexpr float kReach = 12, kLeastWidth = 1e-6;
  const float rescale = 1 / scale;
  const double log_density = mean_of(size, [&](int64_t at, int64_t lanes) {
    const Floats value = load(x + at, lanes), quantile = load(intervals.quantiles + at, lanes);
    const Floats middle = clamped((value - centre) * rescale, -kReach, kReach);
    const auto width = [&](const float* ends) {
      return clamped(load(ends + at, lanes) * rescale, kLeastWidth, 2 * kReach);
    };
    const Floats below = width(intervals.below), above = width(intervals.above);
    const Floats low = exponential(middle - below), high = exponential(middle + above);
    const Floats span = below + above;
    const Floats series = span * (1 + span * (1 / 2.f + span * (1 / 6.f + span * (1 / 24.f))));
    const Floats mass = span < 0.1f ? low * series : high - low;
    const Floats under = low * (1 + high) + quantile * mass, over = 1 + low + (1 - quantile) * mass;
    store(out + at, value + scale * (logarithm<float>(under / over) - middle), lanes);
    return logarithm<float>(under * over / ((under + over) * mass));
  });
  return log_density - __builtin_log(scale);
}

}  // namespace

extern const FloatKernels float_kernels{combine<float>, multiply<float>, mean,    mean_product,
                                        powers,         scale,           tanh,    divide_by_scale,
                                        excess,         asinh,           to_grid, draw_within};

}  // namespace torchlingam::TORCHLINGAM_ISA
