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

struct Kernels {
  const char* name;
  const EntropyKernels* entropy;
  const VectorKernels* vector;
  const GramKernels* gram;
};

const Kernels& kernels();

}  // namespace torchlingam
