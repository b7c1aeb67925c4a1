// Every regression that a search has tried, each solved and scored once.
#pragma once

#include <atomic>
#include <mutex>

#include "problem.h"

namespace torchlingam {

// The fits that outlast one call, for the next on the same problem.
struct KnownFits {
  // A hash table with open addressing, which is at most half full.
  struct OfChild {
    struct Slot {
      uint64_t hash;
      FitPointer fit;
    };

    Slot& slot_of(const Terms& terms, uint64_t hash);
    FitPointer kept(FitPointer fit, uint64_t hash);  // or its equal, if that came first

    std::mutex lock;
    std::vector<Slot> slots{16};
    size_t count = 0;
  };

  explicit KnownFits(int64_t variables) : children(variables) {}

  // Forgets everything, if it has grown past so many bytes.
  void trim(int64_t most) {
    if (bytes < most) return;
    for (OfChild& child : children) child.slots = std::vector<OfChild::Slot>(16), child.count = 0;
    bytes = 0;
  }

  std::vector<OfChild> children;
  std::atomic<int64_t> bytes{0};
};

// All but `score` and `trim` may be called from many threads. A fit depends only on its terms, so
// it does not matter which thread comes first.
class ParentSets {
 public:
  ParentSets(const Problem& problem, Scorer scorer);
  ~ParentSets();

  FitPointer find(int32_t child, const Terms& terms);
  FitPointer with(const Fit& fit, Term term);  // in place of any other term of that parent
  FitPointer without(const Fit& fit, int32_t parent);
  Term plain_term(int32_t parent) const;

  const Fit& scanned(const Fit& fit);

  // Stepwise selection by the quick score, adding only parents for which allowed(parent) holds.
  template <class Allowed>
  FitPointer settle(FitPointer fit, Allowed allowed, size_t most_new = kNoLimit) {
    const size_t most_terms = fit->terms.size() + most_new;
    while (fit->terms.size() < most_terms) {
      const Change* best = nullptr;
      for (const Change& change : scanned(*fit).changes)
        if ((!best || change.saving > best->saving) &&
            (change.kind != Change::kAdd || allowed(parent_of(change.term))))
          best = &change;
      if (!best) return fit;
      FitPointer next = best->kind == Change::kDrop ? without(*fit, parent_of(best->term))
                                                    : with(*fit, best->term);
      if (!(next->quick() < fit->quick())) return fit;  // rounding promised a gain
      fit = std::move(next);
    }
    return fit;
  }

  // Scores, in one batch, those that have no score yet.
  void score(const std::vector<FitPointer>& fits);

  // Forgets everything, if it has grown large.
  void trim();

 private:
  static constexpr size_t kNoLimit = 1 << 30;

  void score_batch(const Fit* const* fits, int64_t count);

  const Problem& problem_;
  Scorer scorer_;
  bool only_lines_;
  KnownFits& known_;
};

}  // namespace torchlingam
