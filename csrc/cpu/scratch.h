// Storage that starts on a cache line, so that no vector straddles two.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace torchlingam {

// One that is thread_local spares each call fresh pages, which cost as much as a small job.
template <class Real>
class Aligned {
 public:
  // Its values are left from the last use.
  Real* at_least(int64_t size) {
    values_.resize(std::max<size_t>(values_.size(), size + kLine));
    void* start = values_.data();
    size_t room = values_.size() * sizeof(Real);
    return static_cast<Real*>(std::align(kLine, size * sizeof(Real), start, room));
  }

 private:
  static constexpr int64_t kLine = 64;

  std::vector<Real> values_;
};

}  // namespace torchlingam
