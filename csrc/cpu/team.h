// Parallel loops on torch's OpenMP threads, which stop promptly on Ctrl-C.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>

namespace torchlingam {

// The first failure of one native call, shared by its threads.
class StopSignal {
 public:
  // `check_interrupt` throws to stop the call. Only the constructing thread runs it.
  explicit StopSignal(void (*check_interrupt)()) : check_interrupt_(check_interrupt) {}

  void poll() {
    rethrow();
    if (std::this_thread::get_id() != owner_ || Clock::now() < next_check_) return;
    check_interrupt_();
    next_check_ = Clock::now() + kInterval;
  }

  void record(std::exception_ptr failure) {
    std::call_once(first_, [&] {
      failure_ = failure;
      failed_ = true;
    });
  }

  void rethrow() const {
    if (failed_) std::rethrow_exception(failure_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  void (*check_interrupt_)();
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_check_ = Clock::now() + kInterval;
  std::once_flag first_;
  std::exception_ptr failure_;
  std::atomic<bool> failed_{false};
};

class Team {
 public:
  Team(int threads, StopSignal& stop) : threads_(threads), stop_(stop) {}

  int threads() const { return threads_; }
  Team alone() const { return Team(1, stop_); }
  void poll() const { stop_.poll(); }

  // Runs task(0) to task(count - 1). `task_size` is roughly the elements that one task touches.
  template <class Task>
  void for_each(int64_t count, int64_t task_size, Task task) const {
    const int64_t least = kElementsPerGrain / std::max<int64_t>(task_size, 1) + 1;
    // Long lists are dealt in longer runs, which keeps the threads off the shared counter.
    const int64_t grain = std::clamp<int64_t>(count / (16 * threads_), least, 16 * least);
    std::atomic<int64_t> next{0};
    const auto work = [&] {
      for (int64_t begin; (begin = next.fetch_add(grain)) < count;) {
        poll();
        for (int64_t i = begin; i < std::min(begin + grain, count); ++i) task(i);
      }
    };
    if (threads_ == 1 || count <= grain) return work();
#ifdef _OPENMP
#pragma omp parallel num_threads(threads_)
#endif
    try {
      work();
    } catch (...) {
      stop_.record(std::current_exception());
    }
    stop_.rethrow();
  }

  // Runs job(member, team). A large batch is split by member, a small one inside each member.
  template <class Job>
  void for_each_member(int64_t members, int64_t member_size, Job job) const {
    if (members >= 4 * threads_) {
      for_each(members, member_size, [&](int64_t member) { job(member, alone()); });
    } else {
      for (int64_t member = 0; member < members; ++member) job(member, *this);
    }
  }

 private:
  static constexpr int64_t kElementsPerGrain = 8192;

  int threads_;
  StopSignal& stop_;
};

}  // namespace torchlingam
