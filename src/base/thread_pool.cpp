#include "base/thread_pool.hpp"

#include <pthread.h>

#include <exception>
#include <memory>

#include "base/flush_denormals.hpp"

namespace sparsetrain {
namespace {

/// The forks that led to this process. Counting them spares each run a call of getpid().
std::uint32_t count_forks() {
  static std::atomic<std::uint32_t> forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads), forks_seen_(count_forks()) {
  try {
    start();
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  if (forks_seen_ != count_forks()) forget_threads_after_fork();
  stop();
}

void ThreadPool::start() {
  for (int thread = 1; thread < threads(); ++thread) {
    workers_.emplace_back([this, thread] { serve(thread); });
  }
}

// The parent's threads can be neither joined nor detached, so their handles are never destroyed.
void ThreadPool::forget_threads_after_fork() {
  for (std::jthread& worker : workers_) std::construct_at(&worker);
  workers_.clear();
  forks_seen_ = count_forks();
}

void ThreadPool::stop() {
  stopping_ = true;
  posted_.raise();
}

void ThreadPool::run_fallible(Index count, const std::function<void(Index)>& task) {
  std::vector<std::exception_ptr> failures(count);
  run(count, [&](Index index, int) {
    try {
      task(index);
    } catch (...) {
      failures[index] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void ThreadPool::run_erased(Index count, const void* task, Call call) {
  if (forks_seen_ != count_forks()) {
    forget_threads_after_fork();
    start();
  }
  const FlushDenormals flush;
  if (count <= 1 || workers_.empty()) {
    for (Index index = 0; index < count; ++index) call(task, index, 0);
    return;
  }
  task_ = task;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const std::uint32_t finished_before = finished_.count();
  for (int thread = 0; thread < threads(); ++thread) {
    const std::uint64_t next = count * thread / threads();
    const std::uint64_t end = count * (thread + 1) / threads();
    shares_[thread].next_and_end.store(next << 32 | end, std::memory_order_release);
  }
  posted_.raise();
  work(0);
  finished_.wait_past(finished_before);
}

// The job is read only after a claim: a claimed task keeps its job alive, so a thread that wakes
// late either claims nothing or works on the job that is current.
void ThreadPool::work(int thread) {
  Index done = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    auto& share = shares_[(thread + offset) % threads()].next_and_end;
    const bool own = offset == 0;
    std::uint64_t seen = share.load(std::memory_order_relaxed);
    for (;;) {
      const auto next = static_cast<Index>(seen >> 32);
      const auto end = static_cast<Index>(seen & 0xFFFFFFFF);
      if (next == end) break;
      // Helpers take from the far end, so that the owner keeps the same tasks from step to step.
      const std::uint64_t rest = own ? seen + (std::uint64_t{1} << 32) : seen - 1;
      if (!share.compare_exchange_weak(seen, rest, std::memory_order_acquire)) continue;
      call_(task_, own ? next : end - 1, thread);
      ++done;
      seen = rest;
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done, std::memory_order_acq_rel) == done) finished_.raise();
}

void ThreadPool::serve(int thread) {
  const FlushDenormals flush;
  for (;;) {
    const std::uint32_t seen = posted_.count();
    if (stopping_) return;
    work(thread);
    posted_.wait_past(seen);
  }
}

}  // namespace sparsetrain
