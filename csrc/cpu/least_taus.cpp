#include "least_taus.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "kernels.h"

namespace torchlingam {
namespace {

// Moves ascending places below `limit` to the next combination. Returns false after the last.
bool next_combination(std::vector<int64_t>& places, int64_t limit) {
  const int64_t size = places.size();
  for (int64_t k = size - 1; k >= 0; --k) {
    if (places[k] == limit - size + k) continue;
    std::iota(places.begin() + k, places.end(), places[k] + 1);
    return true;
  }
  return false;
}

// A child's residual, as a combination of the child and the variables that it is regressed on.
class Residual {
 public:
  explicit Residual(const Moments& moments)
      : moments_(moments), linear_(moments.variables), raised_(moments.variables) {
    // ranks_[k][v] is C(v + k, k + 1). An ascending product's row is the sum of its factors' ranks.
    ranks_.assign(moments.power - 1, std::vector<int64_t>(moments.variables, 0));
    for (int64_t k = 0; k + 1 < moments.power; ++k)
      for (int64_t v = 1; v < moments.variables; ++v)
        ranks_[k][v] = ranks_[k][v - 1] + (k == 0 ? 1 : ranks_[k - 1][v]);
  }

  void regress(int64_t child, const std::vector<int64_t>& given) {
    const int64_t size = given.size(), width = size + 1, variables = moments_.variables;
    system_.resize(size * width);
    for (int64_t i = 0; i < size; ++i)
      for (int64_t j = 0; j < width; ++j)
        system_[i * width + j] =
            moments_.second[given[i] * variables + (j < size ? given[j] : child)];
    for (int64_t pivot = 0; pivot < size; ++pivot)
      for (int64_t i = 0; i < size; ++i) {
        const double share = system_[i * width + pivot] / system_[pivot * width + pivot];
        for (int64_t j = pivot; j < width && i != pivot; ++j)
          system_[i * width + j] -= share * system_[pivot * width + j];
      }
    terms_.assign(1, {child, 1});
    for (int64_t i = 0; i < size; ++i)
      terms_.emplace_back(given[i], -system_[i * width + size] / system_[i * width + i]);
    std::sort(terms_.begin(), terms_.end());

    std::fill(linear_.begin(), linear_.end(), 0);
    std::fill(raised_.begin(), raised_.end(), 0);
    for (const auto& [variable, weight] : terms_)
      vector_.add_scaled(linear_.data(), moments_.second + variable * variables, weight, variables);
    expand(0, 0, 0, 0, 1);
    variance_ = moment_ = 0;
    for (const auto& [variable, weight] : terms_)
      variance_ += weight * linear_[variable], moment_ += weight * raised_[variable];
  }

  double tau(int64_t u) const { return std::abs(raised_[u] * variance_ - moment_ * linear_[u]); }

 private:
  // The multinomial expansion of r^(power - 1). `run` counts the repeats of the last factor.
  void expand(int64_t depth, size_t first, int64_t run, int64_t row, double weight) {
    const int64_t variables = moments_.variables;
    if (depth + 1 == moments_.power)
      return vector_.add_scaled(raised_.data(), moments_.higher + row * variables, weight,
                                variables);
    for (size_t k = first; k < terms_.size(); ++k) {
      const int64_t repeats = k == first ? run + 1 : 1;
      expand(depth + 1, k, repeats, row + ranks_[depth][terms_[k].first],
             weight * terms_[k].second * (depth + 1) / repeats);
    }
  }

  const Moments& moments_;
  const VectorKernels& vector_ = *kernels().vector;
  std::vector<std::vector<int64_t>> ranks_;
  std::vector<std::pair<int64_t, double>> terms_;
  std::vector<double> system_, linear_, raised_;
  double variance_ = 0, moment_ = 0;
};

}  // namespace

void least_taus(const Moments& moments, int64_t child, const bool* possible, const bool* remaining,
                int64_t last, int64_t in_degree, double* least, const Team& team) {
  std::vector<int64_t> others, tested, given;
  for (int64_t u = 0; u < moments.variables; ++u) {
    if (possible[u] && u != last) others.push_back(u);
    if (u != child && (possible[u] || remaining[u])) tested.push_back(u);
  }
  std::vector<int64_t> places(std::min<int64_t>(in_degree - 1, others.size()));
  std::iota(places.begin(), places.end(), 0);
  Residual residual(moments);
  do {
    team.poll();
    given.clear();
    for (int64_t place : places) given.push_back(others[place]);
    if (last >= 0) given.push_back(last);
    residual.regress(child, given);
    for (int64_t u : tested)
      if (const double tau = residual.tau(u); tau < least[u])
        if (u == last || std::find(given.begin(), given.end(), u) == given.end()) least[u] = tau;
  } while (next_combination(places, others.size()));
}

}  // namespace torchlingam
