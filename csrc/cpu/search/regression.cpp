#include "regression.h"

#include <numeric>

namespace torchlingam {
namespace {

// A variance that is a difference of Gram entries keeps nine digits down to here.
constexpr double kLeastSafeShare = 1e-7;
// And it, or a covariance with a residual, keeps enough to rank candidates down to here.
constexpr double kLeastSafeResidual = 1e-13;
constexpr double kLeastVariance = 1e-30;

}  // namespace

Regression::Regression(const Problem& problem, const Fit& fit, int64_t row_set)
    : problem_(problem),
      fit_(fit),
      node_(problem.nodes[fit.child]),
      row_set_(row_set),
      gram_(problem.grams + row_set * problem.features * problem.features),
      size_(fit.columns.size()),
      width_(node_.likelihood == kLevels ? node_.block.width : 1),
      rows_(problem.rows * problem.shares[row_set]),
      lower_(size_, size_),
      loadings_(width_, size_),
      left_(width_, width_) {
  for (int64_t i = 0; i < size_; ++i) {
    const double* row = gram_row(fit.columns[i]);
    for (int64_t j = 0; j <= i; ++j) lower_[i][j] = row[fit.columns[j]];
    for (int64_t a = 0; a < width_; ++a) loadings_[a][i] = row[node_.block.first + a];
    lower_[i][i] += problem.ridge;
  }
  columns_are_distinct_ = lower_.factorise(std::max(problem.ridge, 1e-15)) > kLeastSafeShare;
  for (int64_t a = 0; a < width_; ++a) {
    lower_.solve(loadings_[a]);
    for (int64_t b = 0; b <= a; ++b)
      left_[a][b] = gram_row(node_.block.first + a)[node_.block.first + b] -
                    short_dot(loadings_[a], loadings_[b], size_);
    left_[a][a] += problem.ridge;
  }
  if (problem.factor && !(columns_are_distinct_ && left_[0][0] > kLeastSafeShare))
    solve_from_factor();
  weights_ = loadings_;
  for (int64_t a = 0; a < width_; ++a) lower_.solve_transposed(weights_[a]);
  for (Term term : fit.terms) edges_ += edge_penalty(parent_of(term));
  if (width_ > 1) {
    alone_.reset(width_, width_);
    for (int64_t a = 0; a < width_; ++a)
      for (int64_t b = 0; b <= a; ++b)
        alone_[a][b] = gram_row(node_.block.first + a)[node_.block.first + b] + (a == b) * least();
    alone_.factorise(least());
  }
  Matrix left = left_;
  now_ = quick(left, size_, edges_);
}

// Returns the triangular factor of the columns and then the child.
Matrix Regression::find_basis() const {
  const int64_t rank = problem_.rank;
  Matrix lower(size_ + 1, size_ + 1);
  basis_.reset(size_, rank);
  for (int64_t i = 0; i <= size_; ++i) {
    const double* row = factor_row(i < size_ ? fit_.columns[i] : node_.block.first);
    residual_.assign(row, row + rank);
    const std::vector<double> parts = project_out(residual_, i);
    std::copy(parts.begin(), parts.end(), lower[i]);
    const double left = kernels().vector->dot(residual_.data(), residual_.data(), rank);
    lower[i][i] = std::sqrt(std::max(left, kLeastVariance / 2));
    if (i < size_) kernels().vector->add_scaled(basis_[i], residual_.data(), 1 / lower[i][i], rank);
  }
  return lower;
}

void Regression::solve_from_factor() {
  const Matrix lower = find_basis();
  for (int64_t i = 0; i < size_; ++i) std::copy_n(lower[i], size_, lower_[i]);
  std::copy_n(lower[size_], size_, loadings_[0]);
  left_[0][0] = lower[size_][size_] * lower[size_][size_];
}

// Twice, which keeps what is left orthogonal however small it is.
std::vector<double> Regression::project_out(std::vector<double>& vector, int64_t count) const {
  std::vector<double> parts(count, 0);
  for (int pass = 0; pass < 2; ++pass)
    for (int64_t k = 0; k < count; ++k) {
      const double part = kernels().vector->dot(basis_[k], vector.data(), problem_.rank);
      kernels().vector->add_scaled(vector.data(), basis_[k], -part, problem_.rank);
      parts[k] += part;
    }
  return parts;
}

void Regression::describe(Fit& fit) const {
  fit.weights.assign(weights_[0], weights_[0] + size_);
  fit.gaussian = now_.gaussian, fit.penalty = now_.penalty, fit.outputs = now_.outputs;
}

// The same from either end, or edges would point at whichever variable is cheaper.
double Regression::edge_penalty(int32_t parent) const {
  return problem_.edge_penalty +
         rows_ * std::max(problem_.floors[fit_.child], problem_.floors[parent]);
}

bool Regression::may_add(int32_t parent, int64_t columns) const {
  return parent != fit_.child && (size_ + columns) * kRowsPerColumn <= rows_ &&
         problem_.tries(fit_.child, parent);
}

// Overwrites `left`. A child whose levels are numbers may follow its parents as a line.
Regression::Quick Regression::quick(Matrix& left, int64_t columns, double edges) const {
  const double penalty = columns * problem_.parameter_penalty;
  if (width_ == 1) return {rows_ / 2 * std::log(std::max(left[0][0], least())), edges + penalty, 1};
  left.factorise(least());
  const Quick line{factored_loss(left, 1), edges + penalty, 1};
  const Quick whole{factored_loss(left, width_), edges + penalty * width_, width_};
  const bool as_line =
      !node_.nominal && line.gaussian + line.penalty <= whole.gaussian + whole.penalty;
  return as_line ? line : whole;
}

double Regression::least() const {
  return std::max(problem_.factor ? kLeastVariance : 1e-15, problem_.ridge);
}

// From the Cholesky factor of the residuals' covariance.
double Regression::factored_loss(const Matrix& lower, int64_t outputs) const {
  double loss = std::log(lower[0][0]);
  for (int64_t a = 1; a < outputs; ++a) loss += std::log(lower[a][a] / alone_[a][a]);
  return rows_ * loss;
}

double Regression::gaussian(int64_t outputs) const {
  Matrix left = left_;
  left.factorise(least());
  return factored_loss(left, outputs);
}

// Of so many more columns, which explain this part of the variance: -log(1 - x) < x / (1 - x).
bool Regression::cannot_pay(double part, int64_t columns, double edges) const {
  const double price = edges - edges_ + columns * problem_.parameter_penalty;
  return rows_ / 2 * part < price * (left_[0][0] - part);
}

// Columns come (sign 1) or go (-1), and the residuals' covariance falls by sign * M B^-1 M', where
// B is `block` and M is `moved`. Both are overwritten.
void Regression::offer(std::vector<Change>& changes, Change change, Matrix& block, Matrix& moved,
                       double sign, double edges) const {
  block.factorise(std::max(problem_.ridge, 1e-15));
  for (int64_t a = 0; a < width_; ++a) block.solve(moved[a]);
  const int64_t count = block.rows();
  if (sign > 0 && width_ == 1 && cannot_pay(short_dot(moved[0], moved[0], count), count, edges))
    return;
  Matrix left = left_;
  for (int64_t a = 0; a < width_; ++a) {
    for (int64_t b = 0; b <= a; ++b) left[a][b] -= sign * short_dot(moved[a], moved[b], count);
  }
  const Quick then = quick(left, size_ + static_cast<int64_t>(sign) * count, edges);
  const double gain = now_.gaussian + now_.penalty - then.gaussian - then.penalty - kLeastGain;
  if (!(gain > 0)) return;
  change.saving = -std::expm1(-2 * gain / rows_);
  changes.push_back(change);
}

std::vector<Change> Regression::changes(bool only_lines) const {
  const Matrix whitening = lower_.inverse();
  std::vector<Change> changes;
  changes.reserve(size_);
  removals(whitening, changes);
  only_lines ? line_additions(whitening, changes) : block_additions(changes);
  return changes;
}

std::vector<double> Regression::line_gains() const {
  std::vector<double> likelihood_gains, dual;
  for (int64_t k = 0; k < size_; ++k) {
    dual.assign(size_, 0), dual[k] = 1;
    lower_.solve(dual.data());
    const double explained =
        std::pow(weights_[0][k], 2) / short_dot(dual.data(), dual.data(), size_);
    likelihood_gains.push_back(std::log1p(explained / std::max(left_[0][0], kLeastVariance)) / 2);
  }
  return likelihood_gains;
}

Candidate Regression::candidate_of(int64_t feature) const {
  SmallVector<double, 32> parts;
  for (int32_t column : fit_.columns) parts.push_back(gram_row(column)[feature]);
  lower_.solve(parts.begin());
  return {feature,
          gram_row(node_.block.first)[feature] - short_dot(parts.begin(), loadings_[0], size_),
          gram_row(feature)[feature] - short_dot(parts.begin(), parts.begin(), size_)};
}

std::vector<double> Regression::absent_gains() const {
  std::vector<double> gains(problem_.features);
  for (int64_t f = 0; f < problem_.features; ++f) {
    const auto [_, covariance, novel] = candidate_of(f);
    const double share = covariance * covariance / std::max(novel * left_[0][0], kLeastVariance);
    gains[f] = -std::log(std::max(1 - share, least())) / 2;
  }
  return gains;
}

void Regression::removals(const Matrix& whitening, std::vector<Change>& changes) const {
  Matrix block, moved;
  const auto precision = [&](int64_t i, int64_t j) {  // of two columns, the later first
    double sum = 0;
    for (int64_t k = i; k < size_; ++k) sum += whitening[k][i] * whitening[k][j];
    return sum;
  };
  const auto remove = [&](int64_t first, int64_t count, Change change, double edges) {
    if (count == 1 &&
        width_ == 1) {  // most are plainly worth their penalty, by log(1 + x) > x / (1 + x)
      const double part = weights_[0][first] * weights_[0][first] / precision(first, first);
      if (rows_ / 2 * part / (left_[0][0] + part) > edges_ - edges + problem_.parameter_penalty)
        return;
    }
    block.reset(count, count), moved.reset(width_, count);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = 0; j <= i; ++j) block[i][j] = precision(first + i, first + j);
      for (int64_t a = 0; a < width_; ++a) moved[a][i] = weights_[a][first + i];
    }
    offer(changes, change, block, moved, -1, edges);
  };
  int64_t first = 0;
  for (Term term : fit_.terms) {
    const int32_t parent = parent_of(term);
    const int64_t count = is_whole(term) ? problem_.nodes[parent].block.width : 1;
    if (!problem_.insists(fit_.child, parent))
      remove(first, count, {0, term, Change::kDrop}, edges_ - edge_penalty(parent));
    if (count > 1 && !problem_.nodes[parent].nominal)
      remove(first + 1, count - 1, {0, term_of(parent, false), Change::kReshape}, edges_);
    first += count;
  }
}

// Every variable is one feature.
void Regression::line_additions(const Matrix& whitening, std::vector<Change>& changes) const {
  const double variance = left_[0][0];
  if (!(variance > kLeastVariance) || (size_ + 1) * kRowsPerColumn > rows_) return;
  const auto kept_share = [&](double edge) {
    return std::exp(-2 * (edge + problem_.parameter_penalty + kLeastGain) / rows_);
  };
  const double plain_share = kept_share(problem_.edge_penalty);
  const bool unsafe = problem_.factor && !(columns_are_distinct_ && variance > kLeastSafeResidual);
  const double least_novel = unsafe ? INFINITY : problem_.factor ? kLeastSafeShare : -INFINITY;

  thread_local std::vector<Candidate> storage;
  storage.resize(problem_.features + 1);
  Candidate* const found = storage.data();
  const auto scan = [&](const auto* gram, const auto* variances, auto kernel, double least) {
    using Real = std::decay_t<decltype(*gram)>;
    SmallVector<const Real*, 32> rows;
    for (int32_t column : fit_.columns) rows.push_back(gram + column * problem_.features);
    rows.push_back(gram + node_.block.first * problem_.features);
    const SmallVector<Real, 256> white(whitening[0], whitening[size_]);
    const SmallVector<Real, 32> weights(weights_[0], weights_[1]);
    return kernel({rows.begin(), variances, white.begin(), weights.begin(), size_,
                   problem_.features, Real(variance * (1 - plain_share)), Real(least)},
                  found);
  };
  // The scan waits on memory. Its savings only rank the candidates, whose fits are then exact.
  const double least_in_float =
      kLeastFloatShare * std::sqrt(1 + short_dot(whitening[0], whitening[0], size_ * size_));
  const bool in_float =
      problem_.float_gram && !unsafe &&
      variance > kLeastFloatShare * (1 + short_dot(weights_[0], weights_[0], size_));
  const int64_t count =
      in_float
          ? scan(problem_.float_gram, problem_.float_gram + problem_.features * problem_.features,
                 kernels().score->float_candidates, least_in_float)
          : scan(gram_, problem_.variances + node_.row_set * problem_.features,
                 kernels().score->candidates, least_novel);
  changes.reserve(changes.size() + count);
  auto term = fit_.terms.begin();
  for (Candidate* candidate = found; candidate < found + count; ++candidate) {
    const int32_t f = candidate->feature;
    while (term != fit_.terms.end() && parent_of(*term) < f) ++term;
    if ((term != fit_.terms.end() && parent_of(*term) == f) || !may_add(f, 1)) continue;
    if (in_float && candidate->novel < least_in_float) *candidate = candidate_of(f);
    if (candidate->novel < least_novel) recompute(*candidate);
    const double novel =
        std::max(candidate->novel + problem_.ridge, problem_.factor ? 1e-30 : 1e-13);
    const double share = 1 - candidate->covariance * candidate->covariance / (novel * variance);
    const double edge = edge_penalty(f);
    const double saving =
        1 - share / (edge == problem_.edge_penalty ? plain_share : kept_share(edge));
    if (saving > 0) changes.push_back({saving, term_of(f, false), Change::kAdd});
  }
}

// From the factor.
void Regression::recompute(Candidate& candidate) const {
  const auto dot = kernels().vector->dot;
  const double* row = factor_row(candidate.feature);
  if (residual_.empty()) find_basis();
  if (!(columns_are_distinct_ && candidate.novel > kLeastSafeShare)) {
    candidate.novel = dot(row, row, problem_.rank);
    for (int64_t k = 0; k < size_; ++k)
      candidate.novel -= std::pow(dot(basis_[k], row, problem_.rank), 2);
  }
  candidate.covariance = dot(row, residual_.data(), problem_.rank);
  if (candidate.novel > kLeastSafeResidual) return;
  std::vector<double> novel(row, row + problem_.rank);
  project_out(novel, size_);
  candidate.novel = dot(novel.data(), novel.data(), problem_.rank);
  candidate.covariance = dot(novel.data(), residual_.data(), problem_.rank);
}

void Regression::block_additions(std::vector<Change>& changes) const {
  const int64_t features = problem_.features;
  thread_local Matrix loadings, covariances, by_feature, block, moved;
  loadings.reset(size_, features), covariances.reset(width_, features);
  std::vector<const double*> rows{nullptr};
  std::vector<double> weights(size_ + 1);
  const auto take_out = [&](double* out, int64_t feature, const double* parts, double divisor) {
    rows[0] = gram_row(feature), weights[0] = 1 / divisor;
    for (size_t k = 1; k < rows.size(); ++k) weights[k] = -parts[k - 1] / divisor;
    kernels().score->combine(out, rows.data(), weights.data(), rows.size(), features);
  };
  for (int64_t k = 0; k < size_; ++k) {
    take_out(loadings[k], fit_.columns[k], lower_[k], lower_[k][k]);
    rows.push_back(loadings[k]);
  }
  for (int64_t a = 0; a < width_; ++a)
    take_out(covariances[a], node_.block.first + a, loadings_[a], 1);

  // The columns take at most their `overlap` off a block's least eigenvalue, which bounds its gain.
  std::vector<double> overlap(features, 0);
  for (int64_t k = 0; k < size_; ++k)
    for (int64_t f = 0; f < features; ++f) overlap[f] += loadings[k][f] * loadings[k][f];
  const double* least_variances = problem_.least_variances + row_set_ * problem_.variables;
  const auto may_pay = [&](int32_t parent, int64_t first, int64_t count, double edges) {
    const double novel = std::accumulate(&overlap[first], &overlap[first] + count,
                                         least_variances[parent], std::minus());
    const double* covariance = covariances[0] + first;
    return !(novel > kLeastSafeShare) ||
           !cannot_pay(short_dot(covariance, covariance, count) / novel, count, edges);
  };

  const auto add = [&](int64_t first, int64_t count, Change change, double edges) {
    if (!may_add(parent_of(change.term), count)) return;
    if (width_ == 1 && !may_pay(parent_of(change.term), first, count, edges)) return;
    block.reset(count, count), moved.reset(width_, count), by_feature.reset(count, size_);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < size_; ++k) by_feature[i][k] = loadings[k][first + i];
      for (int64_t j = 0; j <= i; ++j)
        block[i][j] =
            gram_row(first + i)[first + j] - short_dot(by_feature[i], by_feature[j], size_);
      for (int64_t a = 0; a < width_; ++a) moved[a][i] = covariances[a][first + i];
      block[i][i] += problem_.ridge;
    }
    offer(changes, change, block, moved, 1, edges);
  };
  for (int32_t parent = 0; parent < problem_.variables; ++parent) {
    const Node& node = problem_.nodes[parent];
    const auto [first, width] = node.block;
    const Term line = term_of(parent, false), whole = term_of(parent, true);
    if (!fit_.has(parent)) {
      const double edges = edges_ + edge_penalty(parent);
      if (width == 1 || !node.nominal) add(first, 1, {0, line, Change::kAdd}, edges);
      if (width > 1) add(first, width, {0, whole, Change::kAdd}, edges);
    } else if (width > 1 && std::binary_search(fit_.terms.begin(), fit_.terms.end(), line)) {
      add(first + 1, width - 1, {0, whole, Change::kReshape}, edges_);
    }
  }
}

}  // namespace torchlingam
