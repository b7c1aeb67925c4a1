#include "products.h"

#include <cmath>
#include <type_traits>
#include <vector>

#include "scratch.h"

namespace torchlingam {
namespace {

// Cells packed at once, which stay in cache. Fewer rows would pass over the sums too often.
constexpr int64_t kPackedCells = 1 << 17, kLeastPackedRows = 256;
// A thread reads so many at a stretch, so that the processor fetches ahead.
constexpr int64_t kLeastRunCells = 1 << 15;
// A narrow table has too few panels to share out, so its rows are. The number of threads does not
// set the parts, and so changes no digit.
constexpr int64_t kMostNarrow = 160, kMostParts = 32;

Strided of_rows(Strided block, int64_t first, int64_t most) {
  block.values += first * block.row_step * block.bytes;
  block.rows = std::min(most, block.rows - first);
  return block;
}

Strided of_variables(Strided block, int64_t first, int64_t most) {
  block.values += first * block.variable_step * block.bytes;
  block.variables = std::min(most, block.variables - first);
  return block;
}

void add_by_panels(const Team& team, const Strided& block, const double* scaling, double* totals,
                   double* gram) {
  const ProductKernels& product = *kernels().product;
  const int64_t variables = block.variables, width = product.panel;
  const int64_t panels = (variables + width - 1) / width;
  const int64_t runs = variables > kMostNarrow ? kPackedCells / variables / kLeastPackedRows : 1;
  const int64_t most = std::max(runs, int64_t{1}) * kLeastPackedRows;
  const auto size_of = [&](int64_t panel) { return std::min(width, variables - panel * width); };
  const Scratch<double, struct Packed> storage(panels * width * std::min(most, block.rows));
  double* packed = storage.data();
  for (int64_t begin = 0; begin < block.rows; begin += most) {
    const Strided some = of_rows(block, begin, most);
    const int64_t cells = width * some.rows;
    team.for_each(panels, cells, [&](int64_t panel) {
      const int64_t first = panel * width;
      product.pack_variables(packed + panel * cells, of_variables(some, first, width));
      if (!scaling) return;
      product.scale_variables(packed + panel * cells, size_of(panel), some.rows,
                              {scaling + first, scaling + variables + first}, totals + first,
                              totals + variables + first);
    });
    team.for_each(panels * (panels + 1) / 2, 4 * cells, [&](int64_t task) {
      const int64_t i = (std::sqrt(8.0 * task + 1) - 1) / 2, j = task - i * (i + 1) / 2;
      product.add_panel_products(gram + (i * variables + j) * width, variables, packed + i * cells,
                                 size_of(i), packed + j * cells, size_of(j), some.rows);
    });
  }
}

}  // namespace

void add_moments(const Team& team, Strided block, const double* scaling, double* totals,
                 double* gram) {
  const int64_t variables = block.variables, square = variables * variables;
  const int64_t parts = std::min(block.rows * variables / kLeastRunCells, kMostParts);
  if (variables > kMostNarrow || parts < 2) return add_by_panels(team, block, scaling, totals, gram);
  const int64_t size = square + 2 * variables, rows = (block.rows + parts - 1) / parts;
  const Scratch<double, struct Parts> storage(parts * size);
  team.for_each(parts, kLeastRunCells, [&](int64_t part) {
    std::vector<double> own(size);
    add_by_panels(team.alone(), of_rows(block, part * rows, rows), scaling, &own[square], &own[0]);
    std::copy_n(own.data(), size, storage.data() + part * size);
  });
  for (const double* own = storage.data(); own < storage.data() + parts * size; own += size) {
    kernels().vector->add_scaled(gram, own, 1, square);
    if (scaling) kernels().vector->add_scaled(totals, own + square, 1, 2 * variables);
  }
}

void add_products(const Team& team, const double* columns, int64_t variables, int64_t rows,
                  int64_t stride, double* gram) {
  const auto* values = reinterpret_cast<const char*>(columns);
  add_moments(team, {values, sizeof(double), variables, rows, stride, 1}, nullptr, nullptr, gram);
}

template <class Real>
void row_lengths(const Team& team, Strided block, const double* scaling, const Real* lower,
                 double* out) {
  const ProductKernels& product = *kernels().product;
  const int64_t variables = block.variables, rows = block.rows, panel = product.panel;
  const int64_t width = panel * sizeof(double) / sizeof(Real);
  const int64_t run = (kLeastRunCells / (width * variables) + 1) * width;
  team.for_each((rows + run - 1) / run, run * variables, [&](int64_t task) {
    const Scratch<double, Strided> storage(width * (variables + 2));
    const Scratch<float, Strided> floats(width * variables);
    double *panels = storage.data(), *plain = panels + width * variables, *whitened = plain + width;
    for (int64_t begin = task * run; begin < std::min(rows, (task + 1) * run); begin += width) {
      const int64_t count = std::min(width, rows - begin);
      for (int64_t at = 0; at < count; at += panel)
        product.scale_rows(panels + at * variables, of_rows(block, begin + at, panel),
                           {scaling, scaling + variables}, plain + at);
      std::copy_n(plain, count, out + begin);
      if (!lower) continue;
      if constexpr (std::is_same_v<Real, float>)
        product.whitened_float(whitened, lower, variables, panels, floats.data());
      else
        product.whitened_double(whitened, lower, variables, panels);
      std::copy_n(whitened, count, out + rows + begin);
    }
  });
}

template void row_lengths(const Team&, Strided, const double*, const float*, double*);
template void row_lengths(const Team&, Strided, const double*, const double*, double*);

}  // namespace torchlingam
