// Python bindings of the CPU ops.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "../bindings.h"
#include "curves.h"
#include "dispatch.h"
#include "entropy.h"
#include "entropy_backward.h"
#include "equivalence_search.h"
#include "gram.h"
#include "gram_factor.h"
#include "gram_slopes.h"
#include "kernels.h"
#include "lasso_path.h"
#include "least_taus.h"
#include "picked.h"
#include "products.h"
#include "pruned_scores.h"
#include "residual_features.h"
#include "row_sums.h"
#include "search/search_module.h"
#include "shapes.h"
#include "smoothed_fits.h"

namespace py = pybind11;

namespace torchlingam {

template <>
struct Wire<Strided> {
  using Type = std::tuple<uintptr_t, int64_t, int64_t, int64_t, int64_t, int64_t>;
  static Strided read(const Type& fields) {
    const auto [address, bytes, variables, rows, variable_step, row_step] = fields;
    return {Wire<const char*>::read(address), bytes, variables, rows, variable_step, row_step};
  }
};

namespace {

void check_python_signals() {
  py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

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
void contrasts_op(const Team& team, const Real* columns, int64_t variables, int64_t rows,
                  Contrasts* out) {
  contrasts(columns, variables, rows, out, team);
}

void contrasts_backward_op(const Team& team, const double* columns, int64_t variables, int64_t rows,
                           const Contrasts* weights, double* gradient) {
  contrasts_backward(columns, variables, rows, weights, gradient, team);
}

void pair_contrasts_op(const Team& team, double* columns, float* columns32, double* factor,
                       int64_t members, int64_t variables, int64_t rows, int64_t rank,
                       const int64_t* pairs, int64_t count, Contrasts* out) {
  pair_contrasts({columns, columns32, factor, members * variables, rows, rank}, pairs, count, out,
                 team);
}

void pair_contrasts_backward_op(const Team& team, double* columns, float* columns32, double* factor,
                                int64_t members, int64_t variables, int64_t rows, int64_t rank,
                                const Contrasts* weights, double* gradient, double* by_slope) {
  const Residuals all{columns, columns32, factor, members * variables, rows, rank};
  team.for_each_member(members, variables * rows, [&](int64_t member, const Team& inner) {
    const int64_t first = member * variables;
    pair_contrasts_backward(all.slice(first, variables), weights + first * variables,
                            gradient + first * rows, by_slope + first * variables, inner);
  });
}

void deflate_op(const Team& team, double* columns, float* columns32, double* factor,
                int64_t members, int64_t variables, int64_t rows, int64_t rank, double* entropies,
                bool* remaining, const int64_t* chosen) {
  const Residuals all{columns, columns32, factor, members * variables, rows, rank};
  team.for_each_member(members, variables * rows, [&](int64_t member, const Team& inner) {
    const int64_t first = member * variables;
    deflate(all.slice(first, variables), entropies + first, remaining + first, chosen[member],
            inner);
  });
}

void pruned_scores_op(const Team& team, double* columns, float* columns32, double* factor,
                      int64_t members, int64_t variables, int64_t rows, int64_t rank,
                      const double* entropies, const bool* remaining, const bool* candidates,
                      float* last_penalties, double margin, double* scores, int64_t* evaluated) {
  const Residuals all{columns, columns32, factor, members * variables, rows, rank};
  team.for_each_member(members, variables * rows, [&](int64_t member, const Team& inner) {
    const int64_t first = member * variables;
    evaluated[member] = pruned_scores(
        all.slice(first, variables), entropies + first, remaining + first, candidates + first,
        last_penalties + first * variables, margin, scores + first, inner);
  });
}

// The last `targets` variables of each member are regressed, the longest paths first.
template <class Solve>
void for_each_path(const Team& team, const double* factor, const double* gram, int64_t members,
                   int64_t variables, int64_t rank, int64_t targets, const double* weights,
                   Solve solve) {
  team.for_each(members * targets, variables * rank, [&](int64_t task) {
    const int64_t index = members * targets - 1 - task, offset = index / targets * variables * rank;
    solve(index, LassoProblem{factor + offset, gram ? gram + offset : nullptr, rank,
                              variables - targets + index % targets, weights + index * variables});
  });
}

void lasso_select_op(const Team& team, const double* factor, const double* gram, int64_t members,
                     int64_t variables, int64_t rank, int64_t targets, const double* weights,
                     const double* edge_costs, double* coefficients) {
  const auto solve = [&](int64_t index, const LassoProblem& problem) {
    lasso_select(problem, edge_costs[index], coefficients + index * variables, team);
  };
  for_each_path(team, factor, gram, members, variables, rank, targets, weights, solve);
}

void lasso_at_op(const Team& team, const double* factor, const double* gram, int64_t members,
                 int64_t variables, int64_t rank, int64_t targets, const double* weights,
                 const double* penalties, int64_t count, double* coefficients) {
  const auto solve = [&](int64_t index, const LassoProblem& problem) {
    lasso_at(problem, penalties + index * count, count, coefficients + index * count * variables,
             variables, team);
  };
  for_each_path(team, factor, gram, members, variables, rank, targets, weights, solve);
}

void active_solve_op(const Team& team, const double* factor, int64_t members, int64_t variables,
                     int64_t rank, int64_t targets, const bool* active, const double* right,
                     double* out) {
  team.for_each(members * targets, variables * rank, [&](int64_t index) {
    const int64_t row = index * variables;
    active_solve(factor + index / targets * variables * rank, variables, rank, active + row,
                 right + row, out + row);
  });
}

void least_taus_op(const Team& team, const double* second, const double* higher, int64_t variables,
                   int64_t power, const bool* possible, const bool* remaining, int64_t last,
                   int64_t in_degree, double* least) {
  const Moments moments{second, higher, variables, power};
  team.for_each(variables, 16 * variables * variables, [&](int64_t child) {
    if (!remaining[child]) return;
    least_taus(moments, child, possible + child * variables, remaining, last, in_degree,
               least + child * variables, team);
  });
}

template <class Real>
Points<Real> member_points(const Real* values, int64_t member, int64_t columns, int64_t rows) {
  return {values + member * columns * rows, columns, rows};
}

void gram_sums_op(const Team& team, const double* x, const double* y, int64_t members,
                  int64_t x_columns, int64_t y_columns, int64_t rows, double* row_sums,
                  double* products) {
  team.for_each_member(members, rows * rows, [&](int64_t member, const Team& inner) {
    gram_sums(member_points(x, member, x_columns, rows), member_points(y, member, y_columns, rows),
              row_sums + member * 2 * rows, products + member * 3, inner);
  });
}

void gram_gradient_op(const Team& team, const double* x, const double* y, int64_t members,
                      int64_t x_columns, int64_t y_columns, int64_t rows, const double* offsets,
                      double* gradient) {
  team.for_each_member(members, rows * rows, [&](int64_t member, const Team& inner) {
    gram_gradient(member_points(x, member, x_columns, rows),
                  member_points(y, member, y_columns, rows), offsets + member * rows,
                  gradient + member * x_columns * rows, inner);
  });
}

// Short columns leave too little work between pivots to share, so their members run side by side.
template <class Real>
void gram_factor_op(const Team& team, const Real* points, int64_t members, int64_t columns,
                    int64_t rows, int64_t max_rank, double tolerance, Real* factor, int64_t* ranks,
                    double* remainders) {
  const auto job = [&](int64_t member, const Team& inner) {
    ranks[member] = gram_factor(member_points(points, member, columns, rows), max_rank, tolerance,
                                factor + member * max_rank * rows, remainders + member, inner);
  };
  if (members == 1 || rows > 32 * kGramTile) return team.for_each_member(members, rows, job);
  team.for_each(members, rows * max_rank, [&](int64_t member) { job(member, team.alone()); });
}

}  // namespace
}  // namespace torchlingam

PYBIND11_MODULE(_C, module) {
  using namespace torchlingam;
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return kernels().name; });
  module.def("use_instruction_set", use_instruction_set);
  define(module, "contrasts_float", contrasts_op<float>);
  define(module, "contrasts_double", contrasts_op<double>);
  define(module, "contrasts_backward", contrasts_backward_op);
  define(module, "pair_contrasts", pair_contrasts_op);
  define(module, "pair_contrasts_backward", pair_contrasts_backward_op);
  define(module, "deflate", deflate_op);
  define(module, "pruned_scores", pruned_scores_op);
  define(module, "lasso_select", lasso_select_op);
  define(module, "lasso_at", lasso_at_op);
  define(module, "equivalence_search", equivalence_search);
  define(module, "active_solve", active_solve_op);
  define(module, "curve_values", curve_values);
  define(module, "picked", picked);
  define(module, "row_sums", row_sums);
  define(module, "kurtosis", kurtosis);
  define(module, "unit_variance", unit_variance);
  define(module, "squashed", squashed);
  define(module, "noise_features", noise_features);
  define(module, "add_moments", add_moments);
  define(module, "row_lengths_float", row_lengths<float>);
  define(module, "row_lengths_double", row_lengths<double>);
  define(module, "gram_slopes", gram_slopes);
  define(module, "smoothed_fits", smoothed_fits);
  define(module, "residual_features", residual_features);
  define(module, "least_taus", least_taus_op);
  bind_search(module, check_python_signals);
  define(module, "gram_sums", gram_sums_op);
  define(module, "gram_gradient", gram_gradient_op);
  define(module, "gram_factor_float", gram_factor_op<float>);
  define(module, "gram_factor_double", gram_factor_op<double>);
}
