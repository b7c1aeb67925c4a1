// Prints each vectorised kernel's results on the rows from standard input, a line for each.
#include <cmath>
#include <cstdio>
#include <vector>

#include "../../csrc/cpu/kernels.h"

namespace torchlingam::baseline {
extern const EntropyKernels entropy_kernels;
extern const VectorKernels vector_kernels;
extern const GramKernels gram_kernels;
extern const ScoreKernels score_kernels;
extern const FloatKernels float_kernels;
extern const LevelKernels level_kernels;
}  // namespace torchlingam::baseline

using namespace torchlingam;
using Doubles = std::vector<double>;
using Floats = std::vector<float>;

namespace {

template <class Values = Doubles>
void print(const char* name, const Values& values) {
  std::printf("%s", name);
  for (double value : values) std::printf(" %.17g", value);
  std::printf("\n");
}

void print_pair(const char* name, const Contrasts* both) {
  print(name, {both[0].log_cosh, both[0].odd, both[1].log_cosh, both[1].odd});
}

void entropy(const EntropyKernels& run, const Doubles& x, const Doubles& y) {
  const int64_t rows = x.size();
  std::vector<float> x32(x.begin(), x.end()), y32(y.begin(), y.end());
  const Projection projection{0.6, 1.25};
  Contrasts out[2], weights[2] = {{0.3, -0.7}, {1.1, 0.2}};
  run.column_float(x32.data(), rows, out), run.column_double(x.data(), rows, out + 1);
  print_pair("contrasts", out);
  run.pair_float(x32.data(), y32.data(), rows, projection, out), print_pair("pair_float", out);
  run.pair_double(x.data(), y.data(), rows, projection, out), print_pair("pair_double", out);
  Doubles first(rows), second(rows), left = x;
  run.column_backward(x.data(), rows, weights[0], first.data()), print("backward", first);
  const double slope =
      run.pair_backward(x.data(), y.data(), rows, projection, weights, first.data(), second.data());
  print("pair_backward", second), print("slope", {slope});
  run.deflate(left.data(), x32.data(), y.data(), rows, projection, out);
  print("deflate", left), print("deflate_float", x32), print_pair("deflate_contrasts", out);
}

void vectors(const VectorKernels& run, const Doubles& x, Doubles y) {
  const int64_t rows = x.size();
  double two[2];
  run.dot_two(x.data(), x.data(), y.data(), rows, two);
  print("sums", {run.dot(x.data(), y.data(), rows), two[0], two[1],
                 run.residual_square(x.data(), y.data(), 0.6, rows)});
  run.add_scaled(y.data(), x.data(), -0.6, rows), print("add_scaled", y);
}

void gram(const GramKernels& run, const Doubles& x, const Doubles& y) {
  const int64_t rows = x.size();
  const Points<double> first{x.data(), 1, rows}, second{y.data(), 1, rows};
  Doubles sums(rows), others(rows), products(3), gradient(rows), factor(rows), left(rows, 1);
  run.sums(first, second, 0, 1, rows - 1, sums.data(), others.data(), products.data());
  run.gradient(first, second, y.data(), 0, 0, rows, gradient.data());
  run.factor_double({first, factor.data(), left.data(), nullptr, 0, 0, 1}, 0, rows);
  print("gram_products", products), print("gram_gradient", gradient), print("factor", factor);
  std::vector<float> x32(x.begin(), x.end()), factor32(rows), left32(rows, 1);
  run.factor_float({{x32.data(), 1, rows}, factor32.data(), left32.data(), nullptr, 0, 0, 1}, 0, rows);
  print("factor_float", factor32);
}

void scores(const ScoreKernels& run, const Doubles& x, const Doubles& y) {
  const int64_t rows = x.size();
  const double *both[] = {x.data(), y.data()}, weights[] = {0.5, -2};
  Doubles out(rows), variances(rows, 30);
  std::vector<float> single(rows);
  run.combine(out.data(), both, weights, 2, rows), print("combine", out);
  run.multiply(out.data(), x.data(), y.data(), rows), print("multiply", out);
  run.standardise(single.data(), x.data(), 0.1, 2, rows), print("standardise", single);
  const auto [mean, variance] = run.moments(x.data(), rows);
  const Doubles halves(rows, 0.5);
  print("moments", {mean, variance, run.weighted_logs(x.data(), halves.data(), rows)});
  std::vector<Candidate> listed(rows);
  listed.resize(run.candidates({both, variances.data(), weights, weights, 1, rows, 0.02, 1e-6},
                               listed.data()));
  out.clear();
  for (const Candidate& own : listed) out.insert(out.end(), {1.0 * own.feature, own.covariance});
  print("candidates", out);
}

void floats(const FloatKernels& run, const Floats& x, const Floats& y) {
  const int64_t rows = x.size();
  Floats out(rows), reach(rows, 0.5), quantiles(rows, 0.3);
  const Powers own = run.powers(x.data(), 0.5, rows);
  print("powers", {own.mean, own.magnitude, own.square, own.fourth});
  print("means", {run.mean(x.data(), rows), run.mean_product(x.data(), y.data(), rows)});
  run.tanh(out.data(), x.data(), 0.5, 2, rows), print("tanh", out);
  run.divide_by_scale(out.data(), x.data(), y.data(), rows), print("divide", out);
  run.excess(out.data(), x.data(), 2, 3, rows), print("excess", out);
  const Intervals intervals{reach.data(), reach.data(), quantiles.data()};
  print("density", {run.draw_within(out.data(), x.data(), intervals, 0.1, 0.6, rows)});
  print("draw_within", out);
  out = x;
  print("log_slope", {run.asinh(out.data(), 0, 2, rows)}), print("asinh", out);
  const Range range = run.to_grid(out.data(), 9, 20, 32, rows);
  print("grid", out), print("range", {range.least, range.most});
}

// Two levels beside the first, whose logits are x and y themselves.
template <class Real, class Pass>
void levels(const char* name, Pass pass, const Doubles& x, const Doubles& y) {
  const int64_t rows = x.size();
  std::vector<Real> tiles(3 * (rows + kLevelTile)), weights{1, 0, 0, 1};
  for (int64_t row = 0; row < rows; ++row) {
    Real* cell = &tiles[row / kLevelTile * 3 * kLevelTile + row % kLevelTile];
    cell[0] = 1, cell[kLevelTile] = x[row], cell[2 * kLevelTile] = y[row];
  }
  LevelRows<Real> tiled{tiles.data(), rows, 2, 2, nullptr};
  std::vector<Real> scratch(tiled.scratch_size());
  tiled.scratch = scratch.data();
  Doubles out(5);
  out[4] = pass(tiled, weights.data(), out.data());
  print(name, out);
}

}  // namespace

int main() {
  Doubles x, y;
  for (double a, b; std::scanf("%lf %lf", &a, &b) == 2;) x.push_back(a), y.push_back(b);
  entropy(baseline::entropy_kernels, x, y), vectors(baseline::vector_kernels, x, y);
  gram(baseline::gram_kernels, x, y), scores(baseline::score_kernels, x, y);
  floats(baseline::float_kernels, {x.begin(), x.end()}, {y.begin(), y.end()});
  levels<float>("levels_float", baseline::level_kernels.pass_float, x, y);
  levels<double>("levels_double", baseline::level_kernels.pass_double, x, y);
}
