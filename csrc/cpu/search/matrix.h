// The small dense solves of one regression.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "../kernels.h"
#include "small_vector.h"

namespace torchlingam {

// From this length, the vector kernels repay their call.
constexpr int64_t kLongRow = 16;

inline double short_dot(const double* x, const double* y, int64_t size) {
  if (size >= kLongRow) return kernels().vector->dot(x, y, size);
  double sum = 0;
  for (int64_t i = 0; i < size; ++i) sum += x[i] * y[i];
  return sum;
}

class Matrix {
 public:
  Matrix() = default;
  Matrix(int64_t rows, int64_t columns) { reset(rows, columns); }

  // To zeros, keeping the storage.
  void reset(int64_t rows, int64_t columns) {
    rows_ = rows, columns_ = columns;
    values_.resize(0), values_.resize(rows * columns);
    std::fill(values_.begin(), values_.end(), 0);
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  double* operator[](int64_t row) { return values_.begin() + row * columns_; }
  const double* operator[](int64_t row) const { return values_.begin() + row * columns_; }

  // Replaces the lower triangle by its Cholesky factor, with no squared pivot under `least`.
  // Returns the smallest that there was.
  double factorise(double least) {
    double smallest = 1;
    // By columns, whose entries do not wait for each other as a row's do.
    for (int64_t j = 0; j < rows_; ++j) {
      const double* above = (*this)[j];
      for (int64_t i = j; i < rows_; ++i) {
        double* row = (*this)[i];
        const double left = row[j] - short_dot(row, above, j);
        if (j == i) smallest = std::min(smallest, left);
        row[j] = j < i ? left / above[j] : std::sqrt(std::max(left, least));
      }
    }
    return smallest;
  }

  // These take the matrix as lower triangular, and work in place.
  void solve(double* x) const {
    for (int64_t i = 0; i < rows_; ++i) {
      const double own = x[i] /= (*this)[i][i];
      for (int64_t k = i + 1; k < rows_; ++k) x[k] -= (*this)[k][i] * own;
    }
  }

  void solve_transposed(double* x) const {
    for (int64_t i = rows_ - 1; i >= 0; --i) {
      x[i] /= (*this)[i][i];
      for (int64_t k = 0; k < i; ++k) x[k] -= (*this)[i][k] * x[i];
    }
  }

  // Of a lower triangle.
  Matrix inverse() const {
    Matrix result(rows_, rows_);
    for (int64_t i = 0; i < rows_; ++i) {
      double* __restrict row = result[i];
      row[i] = 1;
      for (int64_t k = 0; k < std::min(i, kLongRow); ++k)
        for (int64_t j = 0; j <= k; ++j) row[j] -= (*this)[i][k] * result[k][j];
      for (int64_t k = kLongRow; k < i; ++k)
        kernels().vector->add_scaled(row, result[k], -(*this)[i][k], k + 1);
      for (int64_t j = 0; j <= i; ++j) row[j] /= (*this)[i][i];
    }
    return result;
  }

 private:
  int64_t rows_ = 0, columns_ = 0;
  SmallVector<double, 256> values_;
};

}  // namespace torchlingam
