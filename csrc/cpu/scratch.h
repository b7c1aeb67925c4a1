// Storage that starts on a cache line, so that no vector straddles two.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace torchlingam {

// A thread's own, for one job at a time of each `Use`. It is kept for the next, since fresh pages
// cost as much as a small job; but a large one is given back.
template <class Real, class Use>
class Scratch {
 public:
  // Its values are left from the last use.
  explicit Scratch(int64_t size) {
    held_.resize(std::max<size_t>(held_.size(), size + kLine));
    void* start = held_.data();
    size_t room = held_.size() * sizeof(Real);
    data_ = static_cast<Real*>(std::align(kLine, size * sizeof(Real), start, room));
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (held_.size() * sizeof(Real) > kMostKeptBytes) std::vector<Real>().swap(held_);
  }

  Real* data() const { return data_; }

 private:
  static constexpr size_t kLine = 64, kMostKeptBytes = 1 << 23;

  static std::vector<Real>& of_this_thread() {
    thread_local std::vector<Real> values;
    return values;
  }

  std::vector<Real>& held_ = of_this_thread();
  Real* data_;
};

}  // namespace torchlingam
