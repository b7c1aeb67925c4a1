// Passes over rows in float32, which reads and works on twice as many at once.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

using Floats = Vector<float>;

// A lane adds up few terms in float, so the sums keep their digits.
constexpr int64_t kWidth = kLanes<float>, kBlock = 64 * kWidth;

__attribute__((flatten)) double mean_product(const float* x, const float* y, int64_t size) {
  double total = 0;
  for (int64_t at = 0; at < size; at += kBlock) {
    Floats sum{};
    for_each_vector<float>(at, at + kBlock < size ? at + kBlock : size, [&](int64_t i, int64_t n) {
      sum += load(x + i, n) * load(y + i, n);
    });
    total += sum_lanes<float>(sum);
  }
  return total / size;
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

}  // namespace

extern const FloatKernels float_kernels{combine<float>, mean_product, powers, scale, tanh};

}  // namespace torchlingam::TORCHLINGAM_ISA
