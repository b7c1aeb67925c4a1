// Python bindings of the CUDA launches.
#include <pybind11/pybind11.h>

#include "../bindings.h"
#include "launches.h"

namespace py = pybind11;

namespace torchlingam::cuda {
namespace {

// Exposes op(stream, arguments...) as name(device, stream, arguments...), without the GIL.
template <class... Arguments>
void define(py::module_& module, const char* name, void (*op)(Stream, Arguments...)) {
  module.def(name, [op](int device, uintptr_t stream, typename Wire<Arguments>::Type... arguments) {
    py::gil_scoped_release released;
    op({device, stream}, Wire<Arguments>::read(arguments)...);
  });
}

}  // namespace
}  // namespace torchlingam::cuda

PYBIND11_MODULE(_cuda, module) {
  using namespace torchlingam::cuda;
  module.attr("architectures") = TORCHLINGAM_ARCHITECTURES;
  module.attr("most_spread_features") = int{kMostSpreadFeatures};
  module.def("segments", segments);
  module.def("lasso_workspace", torchlingam::cuda::lasso_workspace);
  module.def("contest_workspace", contest_workspace);
  define(module, "probe", probe);
  define(module, "contrasts_float", contrasts<float>);
  define(module, "contrasts_double", contrasts<double>);
  define(module, "contrasts_backward", contrasts_backward);
  define(module, "projections", projections);
  define(module, "pair_contrasts", pair_contrasts);
  define(module, "pair_contrasts_backward", pair_contrasts_backward);
  define(module, "deflate", deflate);
  define(module, "pruned_scores", pruned_scores);
  define(module, "gram_sums", gram_sums);
  define(module, "gram_gradient", gram_gradient);
  define(module, "gram_factor_float", gram_factor<float>);
  define(module, "gram_factor_double", gram_factor<double>);
  define(module, "lasso", lasso);
  define(module, "node_losses", node_losses);
}
