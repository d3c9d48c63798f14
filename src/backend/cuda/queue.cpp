#include "backend/cuda/queue.hpp"

#include <thread>

#include "backend/collective.hpp"
#include "base/errors.hpp"

namespace sparsetrain::cuda {
namespace {

bool is_ready(cudaError_t status) {
  if (status != cudaErrorNotReady) {
    check(status);
    return true;
  }
  cudaGetLastError();  // It can linger as the thread's last error, which CUB would report.
  return false;
}

}  // namespace

Queue::Queue(int ordinal, std::shared_ptr<QueueGroup> group)
    : group_(std::move(group)), ordinal_(ordinal) {
  bind();
  const Phase phase("start");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal));
  compute_major_ = properties.major;
  most_blocks_ = 8 * properties.multiProcessorCount;
  memory_ = static_cast<Index>(properties.totalGlobalMem);
  main_ = make_stream(Priority::kNormal);
  branch_ = make_stream(Priority::kHigh);
  forked_ = make_event();
  joined_ = make_event();
}

void Queue::bind() const {
  DriverWatchdog::attach(group_->watchdog, ordinal_);
  const DriverWatchdog::Call call("start");
  check(cudaSetDevice(ordinal_), ordinal_);
}

void Queue::bind_to_release() const noexcept {
  DriverWatchdog::attach(group_->watchdog, ordinal_);
  const DriverWatchdog::Call call("release");
  cudaSetDevice(ordinal_);
}

void Queue::branch(const std::function<void()>& work) {
  follow(branch_.get(), main_.get(), forked_);
  in_branch_ = true;
  try {
    work();
  } catch (...) {
    in_branch_ = false;
    throw;
  }
  in_branch_ = false;
}

void Queue::join() { follow(main_.get(), branch_.get(), joined_); }

void Queue::poll(const std::function<bool()>& is_done) const {
  using std::chrono::microseconds;
  DriverWatchdog& watchdog = *group_->watchdog;
  const auto ask = [&] {
    const DriverWatchdog::Call call("poll");
    return is_done();
  };
  const auto start = std::chrono::steady_clock::now();
  for (bool has_told = false; !ask();) {
    if (group_->barrier.is_cancelled()) throw Aborted();
    const Seconds waited = std::chrono::steady_clock::now() - start;
    if (watch) watch(waited);
    if (waited.count() > watchdog.timeout()) {
      const std::string cause = fmt::format(
          "GPU {} has not finished its work in {:g} s. Check it with nvidia-smi, or use --device "
          "cpu.",
          ordinal_, watchdog.timeout());
      watchdog.note_failure(cause);
      throw Error(cause);
    }
    if (waited.count() > watchdog.patience() && !std::exchange(has_told, true)) {
      tell_now(fmt::format("Warning: GPU {} has made no progress for {:g} s. Still waiting.",
                           ordinal_, watchdog.patience()));
    }
    if (waited < microseconds(2000)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(microseconds(100));
    }
  }
}

void Queue::await(const Event& event) const {
  poll([&] { return is_ready(cudaEventQuery(event.get())); });
}

void Queue::drain() const {
  poll([&] { return is_ready(cudaStreamQuery(stream())); });
}

// A replica that never arrives is either at work on the host, or watched where it is stuck.
void Queue::meet() const {
  const DriverWatchdog::Call untimed(nullptr);
  if (!group_->barrier.arrive_and_wait()) throw Aborted();
}

bool Queue::cancel(std::string_view cause) const {
  const bool is_first = group_->watchdog->note_failure(cause);
  group_->barrier.cancel();
  return is_first;
}

// A copy of pageable memory can block until the stream reaches it, so the stream is drained first.
void Queue::upload(std::span<const std::byte> from, void* to) const {
  const Phase phase("upload");
  drain();
  if (from.empty()) return;
  check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, stream()));
  drain();
}

void Queue::download(const void* from, std::span<std::byte> to) const {
  const Phase phase("download");
  drain();
  if (to.empty()) return;
  check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream()));
  drain();
}

}  // namespace sparsetrain::cuda
