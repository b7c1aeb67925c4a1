// Residuals drawn within the intervals that their values stand for.
// torchlingam/likelihoods/coarse.py has the same steps, and the reasons for the constants.
#include <cmath>

#include "../kernels.h"
#include "../scratch.h"
#include "node_losses.h"

namespace torchlingam {
namespace {

constexpr int kSteps = 4;
constexpr double kOverrelaxation = 1.5, kTiny = 1e-12;

}  // namespace

double complete_residuals(float* residual, JobRows& rows, const Node& child) {
  const FloatKernels& floats = *kernels().floats;
  const int64_t size = rows.size();
  const Scratch<float, Intervals> scratch(2 * size);
  float *fitted = scratch.data(), *observed = fitted + size;
  const auto subtract = [&](float* out, const float* x, const float* y, double times) {
    const double weights[] = {1, -times};
    rows.combine(out, {x, y}, weights);
  };
  std::copy_n(residual, size, observed);
  subtract(fitted, rows.floats(child.target), residual, 1);
  floats.scale(fitted, floats.mean(fitted, size), 1, size);
  const double variance = floats.mean_product(fitted, fitted, size) + kTiny;
  const Intervals intervals{rows.floats(child.own), rows.floats(child.own + 1),
                            rows.floats(child.own + 2)};
  double log_density = 0;
  for (int step = 0; step < kSteps; ++step) {
    if (step > 0) {
      const double slope = floats.mean_product(residual, fitted, size) / variance;
      for (float* own : {residual, observed}) subtract(own, own, fitted, kOverrelaxation * slope);
    }
    const double mean = floats.mean(residual, size);
    const double scale = floats.powers(residual, mean, size).magnitude / std::log(4.0) + kTiny;
    log_density = floats.draw_within(residual, observed, intervals, mean, scale, size);
  }
  return log_density;
}

}  // namespace torchlingam
