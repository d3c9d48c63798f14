#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace sparsetrain::cuda {

/// Writes to standard error at once, for news that cannot wait for an exception to be caught.
inline void tell_now(const std::string& line) noexcept {
  std::fprintf(stderr, "%s\n", line.c_str());
}

/// A thread that notices calls into the NVIDIA driver or NCCL that do not return. Such a call can
/// neither be cancelled nor throw, so the watchdog says where it is, and ends the process.
///
/// It counts time in its own ticks, so a process that is suspended takes no harm.
class DriverWatchdog {
 public:
  /// Marks its thread as being in a call, for the watchdog that the thread is attached to. Calls
  /// nest, and only the innermost is timed. One with no name is a wait that has its own limit.
  class Call {
   public:
    explicit Call(const char* name)
        : watchdog_(this_thread().watchdog.lock()),
          gpu_(this_thread().gpu),
          name_(name),
          outer_(std::exchange(this_thread().innermost, this)) {
      if (outer_ != nullptr) outer_->stop_clock();
      start_clock();
    }

    ~Call() {
      stop_clock();
      this_thread().innermost = outer_;
      if (outer_ != nullptr) outer_->start_clock();
    }

    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

   private:
    friend DriverWatchdog;

    void start_clock() {
      if (!watchdog_ || name_ == nullptr) return;
      const std::scoped_lock lock(watchdog_->mutex_);
      seconds_ = 0;
      watchdog_->calls_.push_back(this);
    }

    void stop_clock() {
      if (!watchdog_) return;
      const std::scoped_lock lock(watchdog_->mutex_);
      std::erase(watchdog_->calls_, this);
    }

    std::shared_ptr<DriverWatchdog> watchdog_;
    int gpu_;
    const char* name_;
    Call* outer_;
    double seconds_ = 0;
  };

  static constexpr int kAnyGpu = -1;

  explicit DriverWatchdog(double timeout)
      : timeout_(timeout), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  /// The calling thread's calls are this watchdog's from now on, and concern that GPU.
  static void attach(const std::shared_ptr<DriverWatchdog>& watchdog, int gpu) {
    this_thread().watchdog = watchdog;
    this_thread().gpu = gpu;
  }

  double timeout() const { return timeout_; }

  /// The wait after which the user is told of it.
  double patience() const { return std::min(kPatience, timeout_ / 2); }

  /// Keeps the first cause, and returns whether this is it. What follows a failure is the release
  /// of the GPUs, which gets little time.
  bool note_failure(std::string_view cause) {
    const std::scoped_lock lock(mutex_);
    if (cause.empty() || !cause_.empty()) return false;
    cause_ = cause;
    for (Call* call : calls_) call->seconds_ = 0;
    return true;
  }

 private:
  static constexpr double kPatience = 30;

  struct Attachment {
    std::weak_ptr<DriverWatchdog> watchdog;
    int gpu = kAnyGpu;
    Call* innermost = nullptr;
  };

  static Attachment& this_thread() {
    thread_local Attachment attachment;
    return attachment;
  }

  void run(const std::stop_token& stop) {
    const double tick = std::min(1.0, timeout_ / 10);
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex_);
    while (!stopped.wait_for(lock, stop, std::chrono::duration<double>(tick),
                             [&] { return stop.stop_requested(); })) {
      for (Call* call : calls_)
        look_at(*call, std::exchange(call->seconds_, call->seconds_ + tick));
    }
  }

  void look_at(const Call& call, double seconds_before) const {
    if (call.seconds_ < patience()) return;
    const std::string stuck = fmt::format(
        "NVIDIA's software has not returned from \"{}\"{} for {:.3g} s", call.name_,
        call.gpu_ == kAnyGpu ? "" : fmt::format(" on GPU {}", call.gpu_), call.seconds_);
    if (!cause_.empty() && call.seconds_ >= std::min(kPatience, timeout_)) {
      tell_now(
          fmt::format("sparsetrain: {} Since then {}, so the process ends here.", cause_, stuck));
      std::_Exit(1);
    }
    if (call.seconds_ >= timeout_) {
      tell_now(
          fmt::format("sparsetrain: {}, so the process ends here. Check the GPU with nvidia-smi, "
                      "or use --device "
                      "cpu. With several GPUs, try --no-cuda-graph or one process for each.",
                      stuck));
      std::_Exit(1);
    }
    if (cause_.empty() && seconds_before < patience()) {
      tell_now(fmt::format("Warning: {}. The limit is {:g} s (--gpu-timeout).", stuck, timeout_));
    }
  }

  double timeout_;
  std::mutex mutex_;
  std::vector<Call*> calls_;
  std::string cause_;
  std::jthread thread_;
};

}  // namespace sparsetrain::cuda
