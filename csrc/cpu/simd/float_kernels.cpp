// Passes over rows in float32, which reads and works on twice as many at once.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

using Floats = Vector<float>;

__attribute__((flatten)) Powers powers(const float* x, float shift, int64_t size) {
  // A lane adds up few terms in float, so the sums keep their digits.
  constexpr int64_t kBlock = 32 * kLanes<float>;
  typedef double Wide __attribute__((vector_size(2 * kVectorBytes)));
  Wide totals[4] = {};
  for (int64_t begin = 0; begin < size; begin += kBlock) {
    Floats sums[4] = {};
    for_each_vector<float>(begin, begin + kBlock < size ? begin + kBlock : size,
                           [&](int64_t at, int64_t lanes) {
                             Floats value = load(x + at, lanes) - shift;
                             for (int lane = lanes; lane < kLanes<float>; ++lane) value[lane] = 0;
                             const Floats square = value * value;
                             sums[0] += value, sums[1] -= negative_magnitude<float>(value);
                             sums[2] += square, sums[3] += square * square;
                           });
    for (int k = 0; k < 4; ++k) totals[k] += __builtin_convertvector(sums[k], Wide);
  }
  double means[4] = {};
  for (int k = 0; k < 4; ++k)
    for (int lane = 0; lane < kLanes<float>; ++lane) means[k] += totals[k][lane];
  return {means[0] / size, means[1] / size, means[2] / size, means[3] / size};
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

extern const FloatKernels float_kernels{combine<float>, powers, scale, tanh};

}  // namespace torchlingam::TORCHLINGAM_ISA
