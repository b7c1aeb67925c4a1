// Residuals drawn within the intervals that their values stand for.
// torchlingam/likelihoods/coarse.py has the same steps, and the reasons for the constants.
#include <cmath>

#include "../kernels.h"
#include "node_losses.h"

namespace torchlingam {
namespace {

constexpr int kSteps = 4;
constexpr double kOverrelaxation = 1.5, kTiny = 1e-12;

}  // namespace

double complete_residuals(double* residual, JobRows& rows, const Node& child) {
  const ScoreKernels& score = *kernels().score;
  const VectorKernels& vector = *kernels().vector;
  const int64_t size = rows.size();
  thread_local std::vector<double> scratch;
  scratch.resize(2 * size);
  double *fitted = scratch.data(), *observed = fitted + size;
  std::copy_n(rows.feature(child.target), size, fitted);
  std::copy_n(residual, size, observed);
  vector.add_scaled(fitted, residual, -1, size);
  score.centre(fitted, score.moments(fitted, size).mean, size);
  const double squares = vector.dot(fitted, fitted, size) + kTiny;
  const Intervals intervals{rows.feature(child.own), rows.feature(child.own + 1),
                            rows.feature(child.own + 2)};
  double log_density = 0;
  for (int step = 0; step < kSteps; ++step) {
    if (step > 0) {
      const double change = kOverrelaxation * vector.dot(residual, fitted, size) / squares;
      vector.add_scaled(residual, fitted, -change, size);
      vector.add_scaled(observed, fitted, -change, size);
    }
    const double mean = score.moments(residual, size).mean;
    const double scale = score.centre(residual, mean, size) / std::log(4.0) + kTiny;
    log_density = score.draw_within(residual, observed, intervals, mean, scale, size);
  }
  return log_density;
}

}  // namespace torchlingam
