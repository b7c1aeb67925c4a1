// Matrix products on packed panels, with a tile of sums that fills the registers.
#include "../kernels.h"
#include "vector.h"

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

// A strip's height divides a panel's width, so one packing serves both sides of a Gram matrix.
constexpr int kParts = 3, kStrip = kVectorBytes == 64 ? 8 : kVectorBytes == 32 ? 4 : 6;
template <class Real>
constexpr int64_t kPanel = kParts * kLanes<Real>;
constexpr int64_t kWide = kPanel<double>, kWidth = kLanes<double>;

// sums[i] = the sum over k of left(i, k) times the panel's row k.
template <class Real, class Left>
TORCHLINGAM_INLINE void multiply(Vector<Real> (&sums)[kStrip][kParts], Left left, const Real* panel,
                                 int64_t depth) {
  for (int64_t k = 0; k < depth; ++k) {
    Vector<Real> right[kParts];
    for (int part = 0; part < kParts; ++part)
      right[part] = load(panel + k * kPanel<Real> + part * kLanes<Real>);
#pragma GCC unroll 8
    for (int i = 0; i < kStrip; ++i) {
      const Real value = left(i, k);
      for (int part = 0; part < kParts; ++part) sums[i][part] += value * right[part];
    }
  }
}

// panel[k][lane] = from[k * step + lane * lane_step], with zeros past `lanes`.
template <class Real>
TORCHLINGAM_INLINE void pack(double* __restrict panel, const Real* from, int64_t depth,
                             int64_t step, int64_t lanes, int64_t lane_step) {
  constexpr int64_t kLine = 8;
  if (lanes == kWide && lane_step == 1) {
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t lane = 0; lane < kWide; ++lane) panel[k * kWide + lane] = from[k * step + lane];
    return;
  }
  if (lanes < kWide) __builtin_memset(panel, 0, depth * kWide * sizeof(double));
  int64_t first = 0;
  for (; first + kLine <= depth; first += kLine)
    for (int64_t lane = 0; lane < lanes; ++lane)
      for (int64_t k = first; k < first + kLine; ++k)
        panel[k * kWide + lane] = from[k * step + lane * lane_step];
  for (; first < depth; ++first)
    for (int64_t lane = 0; lane < lanes; ++lane)
      panel[first * kWide + lane] = from[first * step + lane * lane_step];
}

void pack_variables(double* panel, const Strided& block) {
  const auto from = [&](const auto* values) {
    pack(panel, values, block.rows, block.row_step, block.variables, block.variable_step);
  };
  if (block.bytes == sizeof(float)) return from(reinterpret_cast<const float*>(block.values));
  from(reinterpret_cast<const double*>(block.values));
}

TORCHLINGAM_INLINE Vector<double> if_finite(Vector<double> values, double otherwise = 0) {
  return values * 0 == 0 ? values : broadcast(otherwise);
}

void scale_variables(double* panel, int64_t variables, int64_t rows, Scaling scaling,
                     double* totals, double* gaps) {
  for (int64_t first = 0; first < variables; first += kWidth) {
    const int64_t count = variables - first < kWidth ? variables - first : kWidth;
    const Vector<double> shift = load(scaling.shifts + first, count);
    const Vector<double> rescale = load(scaling.rescales + first, count);
    Vector<double> total{}, missing{};
    for (double* at = panel + first; at < panel + rows * kWide; at += kWide) {
      const Vector<double> values = (load(at) - shift) * rescale;
      store(at, if_finite(values));
      total += if_finite(values), missing += if_finite(values * 0, 1);
    }
    store(totals + first, load(totals + first, count) + total, count);
    store(gaps + first, load(gaps + first, count) + missing, count);
  }
}

void scale_rows(double* panel, const Strided& block, Scaling scaling, double* squares) {
  pack_variables(panel, {block.values, block.bytes, block.rows, block.variables, block.row_step,
                         block.variable_step});
  Vector<double> sums[kParts] = {};
  for (int64_t k = 0; k < block.variables; ++k)
    for (int part = 0; part < kParts; ++part) {
      double* at = panel + k * kWide + part * kWidth;
      const Vector<double> values = (load(at) - scaling.shifts[k]) * scaling.rescales[k];
      store(at, values), sums[part] += if_finite(values) * if_finite(values);
    }
  for (int part = 0; part < kParts; ++part) store(squares + part * kWidth, sums[part]);
}

__attribute__((flatten)) void add_panel_products(double* out, int64_t stride, const double* left,
                                                 int64_t height, const double* right, int64_t width,
                                                 int64_t rows) {
  // So many rows of both panels stay in cache from one strip to the next.
  constexpr int64_t kDepth = 256;
  for (int64_t begin = 0; begin < rows; begin += kDepth)
    for (int64_t first = 0; first < height; first += kStrip) {
      const double* strip = left + begin * kWide + first;
      for (int64_t i = first; i < first + kStrip && i < height; ++i)
        for (int64_t at = 0; at < width; at += 8) __builtin_prefetch(out + i * stride + at, 1);
      Vector<double> sums[kStrip][kParts] = {};
      multiply<double>(
          sums, [&](int i, int64_t k) { return strip[k * kWide + i]; }, right + begin * kWide,
          rows - begin < kDepth ? rows - begin : kDepth);
      double tile[kStrip][kWide];
#pragma GCC unroll 8
      for (int i = 0; i < kStrip; ++i)
        for (int part = 0; part < kParts; ++part) store(tile[i] + part * kWidth, sums[i][part]);
      for (int64_t i = 0; i < kStrip && first + i < height; ++i)
        for (int64_t at = 0; at < width; ++at) out[(first + i) * stride + at] += tile[i][at];
    }
}

template <class Real>
__attribute__((flatten)) void whitened_squares(double* out, const Real* lower, int64_t size,
                                               const Real* panel) {
  Vector<Real> squares[kParts] = {};
  for (int64_t first = 0; first < size; first += kStrip) {
    const Real* rows[kStrip];
    for (int i = 0; i < kStrip; ++i)
      rows[i] = lower + (first + i < size ? first + i : first) * size;
    // A wide triangle outgrows the cache, so the next strip is fetched a row at a time.
    const Real* next = first + 2 * kStrip <= size ? rows[0] + kStrip * size : lower;
    const auto left = [&](int i, int64_t k) {
      if (i == 0 && size >= kStrip) __builtin_prefetch(next + k % kStrip * size + k, 0, 2);
      return rows[i][k];
    };
    Vector<Real> sums[kStrip][kParts] = {};
    multiply<Real>(sums, left, panel, first + kStrip < size ? first + kStrip : size);
#pragma GCC unroll 8
    for (int i = 0; i < kStrip; ++i)
      for (int part = 0; part < kParts; ++part)
        if (first + i < size) squares[part] += sums[i][part] * sums[i][part];
  }
  Real flat[kPanel<Real>];
  for (int part = 0; part < kParts; ++part) store(flat + part * kLanes<Real>, squares[part]);
  for (int64_t row = 0; row < kPanel<Real>; ++row) out[row] = flat[row];
}

void whitened_in_float(double* out, const float* lower, int64_t size, const double* panels,
                       float* __restrict floats) {
  for (int64_t half = 0; half < 2; ++half)
    for (int64_t k = 0; k < size; ++k)
      for (int64_t lane = 0; lane < kWide; ++lane)
        floats[(2 * k + half) * kWide + lane] = panels[(half * size + k) * kWide + lane];
  whitened_squares(out, lower, size, floats);
}

}  // namespace

extern const ProductKernels product_kernels{
    kWide,      pack_variables,           scale_variables,  add_panel_products,
    scale_rows, whitened_squares<double>, whitened_in_float};

}  // namespace torchlingam::TORCHLINGAM_ISA
