#include "gram.h"

#include <array>
#include <vector>

namespace torchlingam {
namespace {

// This many rows pass over each tile while it is in cache.
constexpr int64_t kBlockRows = 32;

// Blocks are dealt to a fixed number of partial sums, so the thread count cannot change a result.
constexpr int64_t kMostShares = 32;

}  // namespace

void gram_sums(const Points<double>& x, const Points<double>& y, double* row_sums, double* products,
               const Team& team) {
  const GramKernels& table = *kernels().gram;
  const int64_t rows = x.rows, shares = std::min(kMostShares, rows / (2 * kBlockRows) + 1);
  std::vector<double> sums(shares * 2 * rows, 0);
  std::vector<std::array<double, 3>> totals(shares, {0, 0, 0});
  team.for_each(shares, rows * rows / shares, [&](int64_t share) {
    double* share_sums = sums.data() + share * 2 * rows;
    for (int64_t first = share * kBlockRows; first < rows; first += shares * kBlockRows) {
      const int64_t last = std::min(first + kBlockRows, rows);
      double block[3] = {};
      // Only the entries below the diagonal are made; each serves its row and its column.
      for (int64_t begin = 0; begin < last; begin += kGramTile) {
        team.poll();
        for (int64_t row = std::max(first, begin + 1); row < last; ++row)
          table.sums(x, y, row, begin, std::min(kGramTile, row - begin), share_sums,
                     share_sums + rows, block);
      }
      for (int k = 0; k < 3; ++k) totals[share][k] += block[k];
    }
  });
  std::fill_n(row_sums, 2 * rows, 1.0);
  std::fill_n(products, 3, static_cast<double>(rows));
  for (int64_t share = 0; share < shares; ++share) {
    for (int64_t i = 0; i < 2 * rows; ++i) row_sums[i] += sums[share * 2 * rows + i];
    for (int k = 0; k < 3; ++k) products[k] += 2 * totals[share][k];
  }
}

void gram_gradient(const Points<double>& x, const Points<double>& y, const double* offsets,
                   double* gradient, const Team& team) {
  const GramKernels& table = *kernels().gram;
  const int64_t rows = x.rows;
  std::fill_n(gradient, x.columns * rows, 0.0);
  team.for_each((rows + kBlockRows - 1) / kBlockRows, kBlockRows * rows, [&](int64_t block) {
    const int64_t first = block * kBlockRows, last = std::min(first + kBlockRows, rows);
    for (int64_t begin = 0; begin < rows; begin += kGramTile) {
      team.poll();
      for (int64_t row = first; row < last; ++row)
        table.gradient(x, y, offsets, row, begin, std::min(kGramTile, rows - begin), gradient);
    }
  });
}

}  // namespace torchlingam
