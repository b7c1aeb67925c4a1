// The vectorised loops. Each instruction set fills one table; the ops call through the active one.
#pragma once

#include <cstdint>

#include "../entropy_formula.h"

namespace torchlingam {

struct EntropyKernels {
  void (*column_float)(const float* x, int64_t rows, Contrasts* out);
  void (*column_double)(const double* x, int64_t rows, Contrasts* out);
  // out[0] is for the residual of x on y, out[1] for that of y on x.
  void (*pair_float)(const float* x, const float* y, int64_t rows, Projection, Contrasts* out);
  void (*pair_double)(const double* x, const double* y, int64_t rows, Projection, Contrasts* out);
  // Replaces x by its residual on y, and stores and scores the float copy.
  void (*deflate)(double* x, float* columns32, const double* y, int64_t rows, Projection,
                  Contrasts* out);
  // Backward passes, for `weights` on the sums. The pair's adds to the two gradients, and returns
  // the derivative with respect to the slope, through the rescaling too.
  void (*column_backward)(const double* x, int64_t rows, Contrasts weights, double* gradient);
  double (*pair_backward)(const double* x, const double* y, int64_t rows, Projection,
                          const Contrasts* weights, double* x_gradient, double* y_gradient);
};

struct VectorKernels {
  double (*dot)(const double* x, const double* y, int64_t size);
  // out = {x . first, x . second}
  void (*dot_two)(const double* x, const double* first, const double* second, int64_t size,
                  double* out);
  // |x - slope * y|^2
  double (*residual_square)(const double* x, const double* y, double slope, int64_t size);
  // y += factor * x
  void (*add_scaled)(double* y, const double* x, double factor, int64_t size);
};

// (columns, rows), scaled so that the kernel between two rows is exp(-|difference|^2 / 2).
template <class Real>
struct Points {
  const Real* values;
  int64_t columns, rows;
};

// One more row of a pivoted Cholesky factor, (rank, rows).
template <class Real>
struct FactorStep {
  Points<Real> points;
  Real* factor;
  Real* diagonal;        // of the Gram matrix, less what the factor explains
  const Real* at_pivot;  // the factor's column at the pivot
  int64_t rank, pivot;
  Real scale;
};

inline constexpr int64_t kGramTile = 512;

// Each takes rows [begin, begin + count) of one tile, against a single row or the pivot.
struct GramKernels {
  void (*sums)(const Points<double>& x, const Points<double>& y, int64_t row, int64_t begin,
               int64_t count, double* x_sums, double* y_sums, double* products);
  void (*gradient)(const Points<double>& x, const Points<double>& y, const double* offsets,
                   int64_t row, int64_t begin, int64_t count, double* gradient);
  // These return the tile's largest remaining diagonal entry.
  float (*factor_float)(const FactorStep<float>&, int64_t begin, int64_t count);
  double (*factor_double)(const FactorStep<double>&, int64_t begin, int64_t count);
};

struct Range {
  double least, most;
};

struct MeanAndVariance {
  double mean, variance;
};

// A regression of one feature on `count` others, as rows of the Gram matrix.
template <class Real>
struct Scan {
  const Real* const* rows;  // the others', then its own
  const Real* variances;
  const Real* whitening;  // (count, count): the inverse of the others' Cholesky factor
  const Real* weights;
  int64_t count, features;
  Real least_gain, least_novel;
};

struct Candidate {
  int64_t feature;
  double covariance, novel;  // with the residual; and its variance, given the others
};

// For each row: how far its value may lie below and above, and the quantile to draw.
struct Intervals {
  const float *below, *above, *quantiles;
};

struct ScoreKernels {
  // out = the sum of weights[k] * rows[k]
  void (*combine)(double* out, const double* const* rows, const double* weights, int64_t count,
                  int64_t size);
  // Lists the features that would explain over `least_gain`, or have under `least_novel` of their
  // own, and returns how many.
  int64_t (*candidates)(const Scan<double>& scan, Candidate* out);
  int64_t (*float_candidates)(const Scan<float>& scan, Candidate* out);
  void (*multiply)(double* out, const double* x, const double* y, int64_t size);
  MeanAndVariance (*moments)(const double* x, int64_t size);
  void (*standardise)(float* out, const double* x, double mean, double rescale, int64_t size);
  // The sum of weights * log(x), where x is positive or the weight is zero.
  double (*weighted_logs)(const double* weights, const double* x, int64_t size);
};

struct Powers {
  double mean, magnitude, square, fourth;

  double variance() const { return square - mean * mean; }
};

// With a `shift` and a `rescale`, each value is read as u = (x - shift) * rescale.
struct FloatKernels {
  void (*combine)(float* out, const float* const* rows, const float* weights, int64_t count,
                  int64_t size);
  void (*multiply)(float* out, const float* x, const float* y, int64_t size);
  double (*mean)(const float* x, int64_t size);
  double (*mean_product)(const float* x, const float* y, int64_t size);
  Powers (*powers)(const float* x, float shift, int64_t size);  // their means
  void (*scale)(float* x, float shift, float rescale, int64_t size);
  void (*tanh)(float* out, const float* x, float shift, float rescale, int64_t size);
  void (*divide_by_scale)(float* out, const float* x, const float* log_scale, int64_t size);
  // out = min(|x| * rescale, most) - 1
  void (*excess)(float* out, const float* x, float rescale, float most, int64_t size);
  // Replaces x by asinh(u), and returns the mean of log sqrt(1 + u^2).
  double (*asinh)(float* x, float shift, float rescale, int64_t size);
  // x = middle + x * rescale, held within `reach` of it. Returns the results' range.
  Range (*to_grid)(float* x, float rescale, float reach, float middle, int64_t size);
  // Draws within the intervals around x, from a logistic law. Returns the mean log density.
  double (*draw_within)(float* out, const float* x, const Intervals& intervals, float centre,
                        float scale, int64_t size);
};

// So many rows' logits stay in cache from their sum to their gradient.
inline constexpr int64_t kLevelTile = 192;

// A multinomial regression's distinct rows. `levels` leaves out one, whose logit is zero.
template <class Real>
struct LevelRows {
  // (tiles, 1 + predictors, kLevelTile): how often each occurs, then its predictors. Zeros pad it.
  const Real* tiles;
  int64_t size, predictors, levels;
  Real* scratch;  // of `scratch_size`

  int64_t scratch_size() const { return (1 + levels) * kLevelTile + 16 * levels * predictors; }
};

// At (levels, predictors) `weights`: the sum over the rows of the log of their total odds. It also
// writes, in that shape, each predictor's sum over the rows that are expected at each level.
struct LevelKernels {
  double (*pass_float)(const LevelRows<float>& rows, const float* weights, double* expected);
  double (*pass_double)(const LevelRows<double>& rows, const double* weights, double* expected);
};

// Part of a table, in any layout. Its values are floats or doubles, by their `bytes`.
struct Strided {
  const char* values;
  int64_t bytes, variables, rows, variable_step, row_step;
};

// Each variable is read as (value - shift) * rescale.
struct Scaling {
  const double *shifts, *rescales;
};

struct ProductKernels {
  int64_t panel;  // a panel's width in doubles; it holds twice as many floats
  // Writes at most a panel's width of variables as (rows, panel).
  void (*pack_variables)(double* panel, const Strided& block);
  // Scales such a panel and zeroes its gaps. Adds to each variable's total, and count of gaps.
  void (*scale_variables)(double* panel, int64_t variables, int64_t rows, Scaling scaling,
                          double* totals, double* gaps);
  // Adds to (height, width) `out`, whose rows are `stride` apart, the products of two such panels.
  void (*add_panel_products)(double* out, int64_t stride, const double* left, int64_t height,
                             const double* right, int64_t width, int64_t rows);
  // Writes at most a panel's width of scaled rows as (variables, panel), and their squared lengths.
  void (*scale_rows)(double* panel, const Strided& block, Scaling scaling, double* squares);
  // The squared length of `lower` times each row of one such panel; or of two, made into `floats`.
  void (*whitened_double)(double* out, const double* lower, int64_t variables, const double* panel);
  void (*whitened_float)(double* out, const float* lower, int64_t variables, const double* panels,
                         float* floats);
};

struct Kernels {
  const char* name;
  const EntropyKernels* entropy;
  const VectorKernels* vector;
  const GramKernels* gram;
  const ScoreKernels* score;
  const LevelKernels* level;
  const ProductKernels* product;
  const FloatKernels* floats;
};

const Kernels& kernels();

}  // namespace torchlingam
