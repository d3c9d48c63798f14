#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>

#include "backend/cuda/resources.hpp"
#include "base/barrier.hpp"
#include "kernels/cuda/kernels.hpp"

namespace sparsetrain::cuda {

/// What the replicas in one process share.
struct QueueGroup {
  QueueGroup(int replicas, double timeout)
      : barrier(replicas), watchdog(std::make_shared<DriverWatchdog>(timeout)) {}

  Barrier barrier;  ///< Cancelling it stops them all.
  std::shared_ptr<DriverWatchdog> watchdog;
};

/// One replica's main stream and a branch beside it, which its back end and its collective share.
///
/// The host waits by polling wherever it can. A blocking call could not be left when another
/// replica fails or a link dies, so the watchdog would have to end the process.
class Queue {
 public:
  using Seconds = std::chrono::duration<double>;

  Queue(int ordinal, std::shared_ptr<QueueGroup> group);

  int ordinal() const { return ordinal_; }
  int compute_major() const { return compute_major_; }
  Index memory() const { return memory_; }  ///< the GPU's, in bytes

  /// Where work goes now: the branch inside branch(), and otherwise the main stream.
  cudaStream_t stream() const { return in_branch_ ? branch_stream() : main_.get(); }
  cudaStream_t branch_stream() const { return branch_.get(); }
  Launch launch() const { return launch_on(stream()); }
  Launch launch_on(cudaStream_t other) const { return {other, most_blocks_}; }

  /// As Backend has them.
  void branch(const std::function<void()>& work);
  void join();

  /// Makes the GPU and the watchdog current for the calling thread.
  void bind() const;
  void bind_to_release() const noexcept;  ///< The GPU may have failed.

  // These throw Aborted once the group has been cancelled, and an Error after its timeout.
  void poll(const std::function<bool()>& is_done) const;
  void await(const Event& event) const;
  void drain() const;
  void meet() const;

  /// Stops all replicas. Returns whether this is the first cause that any has given.
  bool cancel(std::string_view cause) const;

  // These return when the copy is complete.
  void upload(std::span<const std::byte> from, void* to) const;
  void download(const void* from, std::span<std::byte> to) const;

  /// Called while polling, with the time waited so far. It may throw.
  std::function<void(Seconds)> watch;

 private:
  std::shared_ptr<QueueGroup> group_;
  int ordinal_;
  int compute_major_ = 0;
  int most_blocks_ = 0;
  Index memory_ = 0;
  Stream main_;
  Stream branch_;
  Event forked_;
  Event joined_;
  bool in_branch_ = false;
};

}  // namespace sparsetrain::cuda
