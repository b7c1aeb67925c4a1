// Python bindings. Arrays arrive as addresses that torchlingam/ops/native.py has checked.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cpu/dispatch.h"
#include "cpu/entropy.h"
#include "cpu/kernels.h"
#include "cpu/lasso_path.h"
#include "cpu/pruned_scores.h"

namespace py = pybind11;

namespace torchlingam {
namespace {

void check_python_signals() {
  py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// How an argument crosses from Python: a pointer as an integer, anything else as itself.
template <class T>
struct Wire {
  using Type = T;
  static T read(T value) { return value; }
};

template <class T>
struct Wire<T*> {
  using Type = uintptr_t;
  static T* read(uintptr_t address) { return reinterpret_cast<T*>(address); }
};

// Exposes op(team, arguments...) as name(threads, arguments...), without the GIL.
template <class... Arguments>
void define(py::module_& module, const char* name, void (*op)(const Team&, Arguments...)) {
  module.def(name, [op](int threads, typename Wire<Arguments>::Type... arguments) {
    StopSignal stop(check_python_signals);
    py::gil_scoped_release released;
    op(Team(threads, stop), Wire<Arguments>::read(arguments)...);
  });
}

template <class Real>
void entropy_op(const Team& team, const Real* columns, int64_t variables, int64_t rows,
                double* out) {
  entropy(columns, variables, rows, out, team);
}

void pair_entropy_op(const Team& team, double* columns, float* rounded, double* factor,
                     int64_t members, int64_t variables, int64_t rows, int64_t rank,
                     const int64_t* pairs, int64_t count, double* out) {
  pair_entropy({columns, rounded, factor, members * variables, rows, rank}, pairs, count, out,
               team);
}

void deflate_op(const Team& team, double* columns, float* rounded, double* factor, int64_t members,
                int64_t variables, int64_t rows, int64_t rank, double* entropies, bool* remaining,
                const int64_t* chosen) {
  const Residuals all{columns, rounded, factor, members * variables, rows, rank};
  team.for_each_member(members, variables * rows, [&](int64_t member, const Team& inner) {
    const int64_t first = member * variables;
    deflate(all.slice(first, variables), entropies + first, remaining + first, chosen[member],
            inner);
  });
}

void pruned_scores_op(const Team& team, double* columns, float* rounded, double* factor,
                      int64_t members, int64_t variables, int64_t rows, int64_t rank,
                      const double* entropies, const bool* remaining, const bool* candidates,
                      float* memory, double margin, double* scores, int64_t* evaluated) {
  const Residuals all{columns, rounded, factor, members * variables, rows, rank};
  team.for_each_member(members, variables * rows, [&](int64_t member, const Team& inner) {
    const int64_t first = member * variables;
    evaluated[member] =
        pruned_scores(all.slice(first, variables), entropies + first, remaining + first,
                      candidates + first, memory + first * variables, margin, scores + first, inner);
  });
}

// The last `targets` variables of each member are regressed, the longest paths first.
void lasso_select_op(const Team& team, const double* factor, int64_t members, int64_t variables,
                     int64_t rank, int64_t targets, const double* weights,
                     const double* edge_costs, double* coefficients) {
  team.for_each(members * targets, variables * rank, [&](int64_t task) {
    const int64_t index = members * targets - 1 - task;
    const LassoProblem problem{factor + index / targets * variables * rank, rank,
                               variables - targets + index % targets, weights + index * variables};
    lasso_select(problem, edge_costs[index], coefficients + index * variables, team);
  });
}

}  // namespace
}  // namespace torchlingam

PYBIND11_MODULE(_C, module) {
  using namespace torchlingam;
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return kernels().name; });
  module.def("use_instruction_set", use_instruction_set);
  define(module, "entropy_float", entropy_op<float>);
  define(module, "entropy_double", entropy_op<double>);
  define(module, "pair_entropy", pair_entropy_op);
  define(module, "deflate", deflate_op);
  define(module, "pruned_scores", pruned_scores_op);
  define(module, "lasso_select", lasso_select_op);
}
