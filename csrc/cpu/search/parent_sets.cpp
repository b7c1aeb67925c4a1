#include "parent_sets.h"

#include <utility>

#include "group_regression.h"
#include "regression.h"

namespace torchlingam {
namespace {

// Within a call, and between calls, when several searches may be alive.
constexpr int64_t kMostKnownBytes = int64_t{1} << 28, kMostKeptBytes = int64_t{1} << 25;

// Jobs are padded to the widest of their batch, so one hub must not share a batch with thousands.
constexpr size_t kNarrowColumns = 16;

uint64_t hash_of(const Terms& terms) {
  uint64_t hash = 0;
  for (Term term : terms) hash = (hash + term + 1) * 0x9e3779b97f4a7c15;
  return hash >> 32;
}

}  // namespace

KnownFits::OfChild::Slot& KnownFits::OfChild::slot_of(const Terms& terms, uint64_t hash) {
  for (size_t at = hash;; ++at) {
    Slot& slot = slots[at & (slots.size() - 1)];
    if (!slot.fit || (slot.hash == hash && slot.fit->terms == terms)) return slot;
  }
}

FitPointer KnownFits::OfChild::kept(FitPointer fit, uint64_t hash) {
  if (2 * count >= slots.size())
    for (Slot& old : std::exchange(slots, std::vector<Slot>(4 * slots.size())))
      if (old.fit) slot_of(old.fit->terms, old.hash) = std::move(old);
  Slot& slot = slot_of(fit->terms, hash);
  if (!slot.fit) slot = {hash, std::move(fit)}, ++count;
  return slot.fit;
}

ParentSets::ParentSets(const Problem& problem, Scorer scorer)
    : problem_(problem),
      scorer_(std::move(scorer)),
      only_lines_(problem.features == problem.variables),
      known_(*problem.known) {}

ParentSets::~ParentSets() {
  for (KnownFits* own : {&known_, problem_.scored})
    own->trim(std::uncaught_exceptions() ? 0 : kMostKeptBytes);
}

Term ParentSets::plain_term(int32_t parent) const {
  const Node& node = problem_.nodes[parent];
  return term_of(parent, node.nominal && node.block.width > 1);
}

FitPointer ParentSets::with(const Fit& fit, Term term) {
  Terms terms;
  for (Term old : fit.terms)
    if (parent_of(old) < parent_of(term)) terms.push_back(old);
  terms.push_back(term);
  for (Term old : fit.terms)
    if (parent_of(old) > parent_of(term)) terms.push_back(old);
  return find(fit.child, terms);
}

FitPointer ParentSets::without(const Fit& fit, int32_t parent) {
  Terms terms;
  for (Term term : fit.terms)
    if (parent_of(term) != parent) terms.push_back(term);
  return find(fit.child, terms);
}

FitPointer ParentSets::find(int32_t child, const Terms& terms) {
  const uint64_t hash = hash_of(terms);
  KnownFits::OfChild& known = known_.children[child];
  {
    const std::lock_guard<std::mutex> held(known.lock);
    if (const FitPointer& found = known.slot_of(terms, hash).fit) return found;
  }
  auto fit = std::make_shared<Fit>();
  fit->child = child, fit->terms = terms;
  for (Term term : terms) {
    const Block& block = problem_.nodes[parent_of(term)].block;
    for (int64_t k = 0; k < (is_whole(term) ? block.width : 1); ++k)
      fit->columns.push_back(block.first + k);
  }
  problem_.groups ? describe_in_groups(problem_, *fit) : Regression(problem_, *fit).describe(*fit);
  known_.bytes += sizeof(Fit) + 128 + 16 * fit->columns.size();
  const std::lock_guard<std::mutex> held(known.lock);
  return known.kept(std::move(fit), hash);
}

const Fit& ParentSets::scanned(const Fit& fit) {
  if (fit.is_scanned.load(std::memory_order_acquire)) return fit;
  std::vector<Change> changes = problem_.groups ? changes_in_groups(problem_, fit)
                                                : Regression(problem_, fit).changes(only_lines_);
  std::vector<bool> wanted(problem_.variables, false);
  for (Term term : fit.terms) wanted[parent_of(term)] = true;
  for (const Change& change : changes) wanted[parent_of(change.term)] = true;
  known_.bytes += sizeof(Change) * changes.capacity() + problem_.variables / 8;
  const std::lock_guard<std::mutex> held(known_.children[fit.child].lock);
  if (!fit.is_scanned) {
    fit.changes = std::move(changes), fit.wanted = std::move(wanted);
    fit.is_scanned.store(true, std::memory_order_release);
  }
  return fit;
}

void ParentSets::score(const std::vector<FitPointer>& fits) {
  std::vector<const Fit*> narrow, wide;
  for (const FitPointer& fit : fits) {
    if (!std::isnan(fit->score)) continue;
    const FitPointer same = problem_.scored->children[fit->child].kept(fit, hash_of(fit->terms));
    if (std::isfinite(same->score) && same->outputs == fit->outputs) {
      fit->score = same->score - same->penalty + fit->penalty;
      continue;
    }
    problem_.scored->bytes += sizeof(Fit) + 128 + sizeof(Change) * fit->changes.capacity();
    fit->score = INFINITY;  // until its batch is scored
    (fit->columns.size() <= kNarrowColumns ? narrow : wide).push_back(fit.get());
  }
  for (const auto& batch : {narrow, wide})
    if (!batch.empty()) score_batch(batch.data(), batch.size());
}

void ParentSets::score_batch(const Fit* const* fits, int64_t count) {
  size_t most_terms = 1, most_parents = 1;
  for (int64_t job = 0; job < count; ++job) {
    most_terms = std::max(most_terms, fits[job]->columns.size());
    most_parents = std::max(most_parents, fits[job]->terms.size());
  }
  std::vector<int64_t> children(count), outputs(count);
  std::vector<int64_t> terms(count * most_terms, -1), parents(count * most_parents, -1);
  std::vector<double> weights(count * most_terms, 0), losses(count);
  for (int64_t job = 0; job < count; ++job) {
    const Fit& fit = *fits[job];
    children[job] = fit.child, outputs[job] = fit.outputs;
    std::copy(fit.columns.begin(), fit.columns.end(), &terms[job * most_terms]);
    std::copy(fit.weights.begin(), fit.weights.end(), &weights[job * most_terms]);
    std::transform(fit.terms.begin(), fit.terms.end(), &parents[job * most_parents], parent_of);
  }
  scorer_({count, static_cast<int64_t>(most_terms), static_cast<int64_t>(most_parents),
           children.data(), outputs.data(), terms.data(), parents.data(), weights.data()},
          losses.data());
  for (int64_t job = 0; job < count; ++job) {
    const Fit& fit = *fits[job];
    const Node& node = problem_.nodes[fit.child];
    const double loss = losses[job] * problem_.sample_rows * problem_.share(fit.child);
    // A line's loss leaves out the residual's scale, which the Gram matrix has from all rows.
    fit.score = loss + fit.penalty + (node.likelihood == kLine ? fit.gaussian : 0);
    // Any other loss takes from all rows what a Gram matrix can show, and the rest from the sample.
    if (node.likelihood != kLine && problem_.sample_grams) {
      Problem sample = problem_;
      sample.grams = problem_.sample_grams, sample.rows = problem_.sample_rows;
      fit.score += fit.gaussian - Regression(sample, fit).gaussian(fit.outputs);
    }
  }
}

void ParentSets::trim() {
  if (known_.bytes >= kMostKnownBytes) known_.trim(0), problem_.scored->trim(0);
}

}  // namespace torchlingam
