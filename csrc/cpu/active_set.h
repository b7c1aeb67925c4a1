// A QR factorisation of the columns in a model, updated as they enter and leave.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "../lasso_rules.h"
#include "kernels.h"

namespace torchlingam {

class ActiveSet {
 public:
  explicit ActiveSet(int64_t length) : length_(length), vector_(*kernels().vector) {}

  int64_t size() const { return triangle_.size(); }
  const double* basis(int64_t k) const { return basis_.data() + k * length_; }

  // Takes the model's span out of x and returns x's coordinates in it. The second pass makes what
  // is left orthogonal relative to its own length, which may be 1e-12 of x's.
  std::vector<double> project_out(double* x) const {
    std::vector<double> coordinates(size(), 0);
    for (int pass = 0; pass < 2; ++pass) {
      const double before = vector_.dot(x, x, length_);
      for (int64_t k = 0; k < size(); ++k) {
        const double along = vector_.dot(basis(k), x, length_);
        vector_.add_scaled(x, basis(k), -along, length_);
        coordinates[k] += along;
      }
      if (vector_.dot(x, x, length_) > before / 16) break;
    }
    return coordinates;
  }

  // Adds a column that is zero past `filled`. Returns false if the model already spans it.
  bool add(const double* column, int64_t filled) {
    if (size() == length_) return false;
    std::vector<double> direction(column, column + filled);
    direction.resize(length_, 0);
    const double full = std::sqrt(vector_.dot(column, column, filled));
    std::vector<double> coordinates = project_out(direction.data());
    const double left = std::sqrt(vector_.dot(direction.data(), direction.data(), length_));
    if (!(left > kRoundingShare * full)) return false;
    for (double& value : direction) value /= left;
    basis_.insert(basis_.end(), direction.begin(), direction.end());
    coordinates.push_back(left);
    triangle_.push_back(std::move(coordinates));
    return true;
  }

  // Givens rotations clear the entries that the removal leaves below the diagonal.
  void remove(int64_t place) {
    triangle_.erase(triangle_.begin() + place);
    for (int64_t k = place; k < size(); ++k) {
      const double radius = std::hypot(triangle_[k][k], triangle_[k][k + 1]);
      const double cosine = triangle_[k][k] / radius, sine = triangle_[k][k + 1] / radius;
      const auto rotate = [&](double& upper, double& lower) {
        const double rotated = cosine * upper + sine * lower;
        lower = cosine * lower - sine * upper;
        upper = rotated;
      };
      for (int64_t c = k; c < size(); ++c) rotate(triangle_[c][k], triangle_[c][k + 1]);
      triangle_[k].pop_back();
      for (int64_t i = k * length_; i < (k + 1) * length_; ++i)
        rotate(basis_[i], basis_[i + length_]);
    }
    basis_.resize(size() * length_);
  }

  // R^-1 x
  std::vector<double> solve(std::vector<double> x) const {
    for (int64_t k = size() - 1; k >= 0; --k) {
      x[k] /= triangle_[k][k];
      vector_.add_scaled(x.data(), triangle_[k].data(), -x[k], k);
    }
    return x;
  }

  // R^-T x
  std::vector<double> solve_transposed(std::vector<double> x) const {
    for (int64_t k = 0; k < size(); ++k)
      x[k] = (x[k] - vector_.dot(triangle_[k].data(), x.data(), k)) / triangle_[k][k];
    return x;
  }

 private:
  int64_t length_;
  const VectorKernels& vector_;
  std::vector<double> basis_;                  // Q, one column after another
  std::vector<std::vector<double>> triangle_;  // R, by column
};

}  // namespace torchlingam
