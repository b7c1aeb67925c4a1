#include "products.h"

#include <cmath>
#include <type_traits>

#include "kernels.h"
#include "scratch.h"

namespace torchlingam {
namespace {

// Cells packed at once, which stay in cache. Fewer rows would pass over the sums too often.
constexpr int64_t kPackedCells = 1 << 17, kLeastPackedRows = 256;

}  // namespace

void add_products(const Team& team, const double* block, int64_t variables, int64_t rows,
                  int64_t variable_step, int64_t row_step, double* gram) {
  const ProductKernels& product = *kernels().product;
  const int64_t width = product.panel, panels = (variables + width - 1) / width;
  const int64_t most =
      std::max(kPackedCells / variables / kLeastPackedRows, int64_t{1}) * kLeastPackedRows;
  const auto size_of = [&](int64_t panel) { return std::min(width, variables - panel * width); };
  const Scratch<double, struct Packed> storage(panels * width * std::min(most, rows));
  double* packed = storage.data();
  for (int64_t begin = 0; begin < rows; begin += most) {
    const int64_t depth = std::min(most, rows - begin), cells = width * depth;
    team.for_each(panels, cells, [&](int64_t panel) {
      const double* first = block + panel * width * variable_step + begin * row_step;
      product.pack_variables(packed + panel * cells,
                             {first, size_of(panel), depth, variable_step, row_step});
    });
    team.for_each(panels * (panels + 1) / 2, 4 * cells, [&](int64_t task) {
      const int64_t i = (std::sqrt(8.0 * task + 1) - 1) / 2, j = task - i * (i + 1) / 2;
      product.add_panel_products(gram + (i * variables + j) * width, variables, packed + i * cells,
                                 size_of(i), packed + j * cells, size_of(j), depth);
    });
  }
}

template <class Real>
void whitened_squares(const Team& team, const double* block, int64_t variables, int64_t rows,
                      int64_t variable_step, int64_t row_step, const Real* lower, double* out) {
  const ProductKernels& product = *kernels().product;
  const int64_t width = product.panel * sizeof(double) / sizeof(Real);
  team.for_each((rows + width - 1) / width, width * variables, [&](int64_t tile) {
    const int64_t begin = tile * width;
    const Strided some{block + begin * row_step, variables, std::min(width, rows - begin),
                       variable_step, row_step};
    const Scratch<Real, Strided> storage(width * variables);
    Real* panel = storage.data();
    if constexpr (std::is_same_v<Real, float>)
      product.whitened_float(out + begin, lower, some, panel);
    else
      product.whitened_double(out + begin, lower, some, panel);
  });
}

template void whitened_squares(const Team&, const double*, int64_t, int64_t, int64_t, int64_t,
                               const float*, double*);
template void whitened_squares(const Team&, const double*, int64_t, int64_t, int64_t, int64_t,
                               const double*, double*);

}  // namespace torchlingam
