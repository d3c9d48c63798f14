#pragma once

#include <array>
#include <numeric>
#include <span>
#include <string_view>

#include "sparsetrain/errors.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain {

enum class Exchange { kAllReduce, kAllGather, kReduceScatter, kBroadcast };

/// An exchange that may still be under way.
struct [[nodiscard]] Pending {
  int ticket = 0;
};

/// Thrown on the replicas that did nothing wrong, when another one aborts.
class Aborted : public Error {
 public:
  Aborted() : Error("a replica failed, so all have stopped.") {}
};

/// One replica's end of the exchange. All replicas make the same calls in the same order, on
/// buffers in their back end's memory. An exchange starts after the work queued so far, works in
/// place, and leaves the same bits on every replica.
class Collective {
 public:
  Collective(int rank, int size) : rank_(rank), size_(size) {}
  virtual ~Collective() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// The bytes of all buffers that this replica has exchanged.
  Index bytes() const { return std::accumulate(bytes_.begin(), bytes_.end(), Index{0}); }
  Index bytes(Exchange exchange) const { return bytes_[static_cast<int>(exchange)]; }

  /// Sets up and tests the links. Each replica calls it first, on its own thread. Later calls do
  /// nothing.
  virtual void connect() {}

  /// Sums over replicas.
  Pending all_reduce(std::span<float> values) { return counted(Exchange::kAllReduce, values); }

  /// `values` is size() equal parts. Part r is copied from replica r to all.
  Pending all_gather(std::span<float> values) { return counted(Exchange::kAllGather, values); }

  /// `values` is size() equal parts. Part r is summed over replicas into replica r alone.
  Pending reduce_scatter(std::span<float> values) {
    return counted(Exchange::kReduceScatter, values);
  }

  /// Copies from replica 0 to all.
  Pending broadcast(std::span<float> values) { return counted(Exchange::kBroadcast, values); }

  /// Work queued from now on sees the exchange's result. The host need not be held up.
  void wait(Pending pending) {
    if (size_ > 1) join(pending);
  }

  /// Makes every replica's present and future exchanges throw Aborted, so that none hangs.
  /// `cause` is for a device whose release may hang to show first. It is empty for an Aborted.
  virtual void abort(std::string_view cause) noexcept = 0;

 protected:
  // Never called for a lone replica.
  virtual Pending start(Exchange exchange, std::span<float> values) = 0;
  virtual void join(Pending pending) = 0;

 private:
  Pending counted(Exchange exchange, std::span<float> values) {
    if (size_ == 1) return {};
    bytes_[static_cast<int>(exchange)] += static_cast<Index>(values.size_bytes());
    return start(exchange, values);
  }

  int rank_;
  int size_;
  std::array<Index, static_cast<int>(Exchange::kBroadcast) + 1> bytes_{};
};

}  // namespace sparsetrain
