#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

#include "base/signal.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// Runs numbered tasks on a fixed set of threads, the caller's among them, with denormals flushed.
///
/// Each thread starts on the same share of the tasks every time, which keeps its weights in its
/// cache, and then helps the others. A thread that the system has paused delays only the task
/// that it holds. In the child of a fork, which has none of the threads, it starts new ones.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Calls `task(index, thread)` for each index below `count`, and returns when all are done.
  /// Tasks must not throw. Allocates nothing.
  template <class Task>
  void run(Index count, const Task& task) {
    run_erased(count, &task, [](const void* erased, Index index, int thread) {
      (*static_cast<const Task*>(erased))(index, thread);
    });
  }

  /// Calls `task(index)` likewise. If any throw, it throws what the lowest of them did.
  void run_fallible(Index count, const std::function<void(Index)>& task);

 private:
  using Call = void (*)(const void* task, Index index, int thread);

  /// The unclaimed tasks [next, end) of one thread, in one word so that one exchange claims one.
  struct alignas(64) Share {
    std::atomic<std::uint64_t> next_and_end = 0;
  };

  void run_erased(Index count, const void* task, Call call);
  void work(int thread);
  void serve(int thread);
  void start();
  void stop();
  void forget_threads_after_fork();

  std::vector<Share> shares_;
  const void* task_ = nullptr;
  Call call_ = nullptr;
  std::atomic<Index> unfinished_ = 0;
  std::atomic<bool> stopping_ = false;
  Signal posted_;
  Signal finished_;
  std::uint32_t forks_seen_ = 0;  ///< when the workers were started
  std::vector<std::jthread> workers_;
};

}  // namespace sparsetrain
