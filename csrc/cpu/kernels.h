// The vectorised loops. Each instruction set fills one table; the ops call through the active one.
#pragma once

#include <cstdint>

#include "../entropy_formula.h"

namespace torchlingam {

// The standardised residual of x on y is (x - slope * y) * rescale.
struct Projection {
  double slope;
  double rescale;
};

struct EntropyKernels {
  void (*column_float)(const float* x, int64_t rows, Contrasts* out);
  void (*column_double)(const double* x, int64_t rows, Contrasts* out);
  // out[0] is for the residual of x on y, out[1] for that of y on x.
  void (*pair_float)(const float* x, const float* y, int64_t rows, Projection, Contrasts* out);
  void (*pair_double)(const double* x, const double* y, int64_t rows, Projection, Contrasts* out);
  // Replaces x by its residual on y, and stores and scores the float copy.
  void (*deflate)(double* x, float* rounded, const double* y, int64_t rows, Projection,
                  Contrasts* out);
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

struct Kernels {
  const char* name;
  const EntropyKernels* entropy;
  const VectorKernels* vector;
};

const Kernels& kernels();

}  // namespace torchlingam
