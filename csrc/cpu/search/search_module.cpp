// Python bindings of the node losses and the order search, whose arguments come as dicts.
#include "search_module.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <stdexcept>

#include "../../bindings.h"
#include "order_search.h"
#include "parent_sets.h"

namespace py = pybind11;

namespace torchlingam {
namespace {

class Reader {
 public:
  explicit Reader(const py::dict& fields) : fields_(fields) {}

  template <class T>
  const Reader& operator()(const char* name, T& value) const {
    value = Wire<T>::read(fields_[name].cast<typename Wire<T>::Type>());
    return *this;
  }

 private:
  const py::dict& fields_;
};

struct DerivedFeatures {
  explicit DerivedFeatures(int64_t features) : each(features) {}
  DerivedFeatures(const DerivedFeatures&) = delete;
  std::vector<Derived> each;
};

RowData row_data(const py::dict& fields) {
  RowData d{};
  const Reader read(fields);
  read("features", d.features)("rows", d.rows)("nodes", d.nodes)("masks", d.masks);
  read("contrasts", d.contrasts)("most_levels", d.most_levels);
  read("first_group", d.groups.first)("groups", d.groups.width);
  read("bandwidth", d.bandwidth)("parameter_penalty", d.parameter_penalty);
  d.derived = fields["derived"].cast<DerivedFeatures&>().each.data();
  return d;
}

Jobs jobs_of(const py::dict& fields) {
  Jobs j{};
  const Reader read(fields);
  read("count", j.count)("most_terms", j.most_terms)("most_parents", j.most_parents);
  read("children", j.children)("outputs", j.outputs)("terms", j.terms)("parents", j.parents);
  read("weights", j.weights);
  return j;
}

Problem problem_of(const py::dict& fields) {
  Problem p{};
  const Reader read(fields);
  read("nodes", p.nodes)("variables", p.variables)("features", p.features);
  read("grams", p.grams)("variances", p.variances)("shares", p.shares)("groups", p.groups);
  read("sample_grams", p.sample_grams)("factor", p.factor)("rank", p.rank)("ridge", p.ridge);
  read("float_gram", p.float_gram)("rows", p.rows)("sample_rows", p.sample_rows);
  read("edge_penalty", p.edge_penalty)("parameter_penalty", p.parameter_penalty)("floors",
                                                                                 p.floors);
  read("forbidden", p.forbidden)("required", p.required)("before", p.before);
  read("ignored", p.ignored)("unpromising", p.unpromising)("least_variances", p.least_variances);
  p.known = fields["known"].cast<KnownFits*>();
  p.scored = fields["scored"].cast<KnownFits*>();
  for (const KnownFits* own : {p.known, p.scored})
    if (static_cast<int64_t>(own->children.size()) != p.variables)
      throw std::invalid_argument("the known fits are of another problem");
  return p;
}

Plan plan_of(const py::dict& fields) {
  Plan p{};
  const Reader read(fields);
  read("order", p.order)("terms", p.terms)("focus", p.focus);
  read("reorder", p.reorder)("reselect", p.reselect)("measure_margins", p.measure_margins);
  read("all_additions", p.all_additions)("patience", p.patience)("restarts", p.restarts);
  read("restarts_per_doubt", p.restarts_per_doubt);
  read("clear_margin", p.clear_margin)("sweep_all", p.sweep_all);
  return p;
}

// `rows` describes them, or is a function that scores them on another device.
Scorer scorer_for(const py::object& rows, const Team& team) {
  if (py::isinstance<py::dict>(rows))
    return [&team, data = row_data(rows)](const Jobs& jobs, double* losses) {
      node_losses(data, jobs, losses, team);
    };
  return [&function = rows](const Jobs& jobs, double* losses) {
    const py::gil_scoped_acquire gil;
    using Integers = py::array_t<int64_t>;
    using Reals = py::array_t<double, py::array::c_style | py::array::forcecast>;
    const Reals found = function(Integers(jobs.count, jobs.children),
                                 Integers(jobs.count, jobs.outputs),
                                 Integers({jobs.count, jobs.most_terms}, jobs.terms),
                                 Reals({jobs.count, jobs.most_terms}, jobs.weights),
                                 Integers({jobs.count, jobs.most_parents}, jobs.parents));
    if (found.size() != jobs.count) throw std::invalid_argument("expected a loss for each job");
    std::copy_n(found.data(), jobs.count, losses);
  };
}

py::tuple as_arrays(const ScoredGraph& found) {
  std::vector<int64_t> children, terms, outputs;
  std::vector<double> margins, scores;
  for (size_t v = 0; v < found.fits.size(); ++v) {
    const Fit* fit = found.fits[v].get();
    scores.push_back(fit ? fit->score : 0), outputs.push_back(fit ? fit->outputs : 0);
    const bool measured = v < found.margins.size() && !found.margins[v].empty();
    for (size_t t = 0; fit && t < fit->terms.size(); ++t) {
      children.push_back(v), terms.push_back(fit->terms[t]);
      margins.push_back(measured ? found.margins[v][t] : std::nan(""));
    }
  }
  const auto array = [](const auto& values) { return py::array(values.size(), values.data()); };
  return py::make_tuple(array(found.order), array(children), array(terms), array(margins),
                        array(scores), array(outputs));
}

}  // namespace

void bind_search(py::module_& module, void (*check_interrupt)()) {
  py::class_<KnownFits>(module, "KnownFits", py::module_local()).def(py::init<int64_t>());
  py::class_<DerivedFeatures>(module, "DerivedFeatures", py::module_local())
      .def(py::init<int64_t>());
  module.def("node_losses", [=](int threads, py::dict rows, py::dict batch, uintptr_t losses) {
    const RowData data = row_data(rows);
    const Jobs jobs = jobs_of(batch);
    StopSignal stop(check_interrupt);
    const py::gil_scoped_release released;
    node_losses(data, jobs, Wire<double*>::read(losses), Team(threads, stop));
  });
  module.def("order_search", [=](int threads, py::dict given, py::dict planned, py::object rows) {
    const Problem problem = problem_of(given);
    const Plan plan = plan_of(planned);
    StopSignal stop(check_interrupt);
    const Team team(threads, stop);
    const Scorer scorer = scorer_for(rows, team);
    ScoredGraph found;
    {
      const py::gil_scoped_release released;
      found = order_search(problem, plan, scorer, team);
    }
    return as_arrays(found);
  });
  module.def("moved_edges", [=](int threads, py::dict given, py::dict graph, py::object rows) {
    const Problem problem = problem_of(given);
    Plan plan{};
    double most;
    const Reader read(graph);
    read("order", plan.order)("terms", plan.terms)("focus", plan.focus)("most", most);
    StopSignal stop(check_interrupt);
    const Team team(threads, stop);
    const Scorer scorer = scorer_for(rows, team);
    const py::gil_scoped_release released;
    return moved_edges(problem, plan, most, scorer, team);
  });
  module.def("likelihood_gains", [=](int threads, py::dict given,
                                     const std::vector<std::vector<Term>>& terms, py::object rows) {
    const Problem problem = problem_of(given);
    StopSignal stop(check_interrupt);
    const Team team(threads, stop);
    const Scorer scorer = scorer_for(rows, team);
    const py::gil_scoped_release released;
    return likelihood_gains(problem, terms, scorer, team);
  });
}

}  // namespace torchlingam
