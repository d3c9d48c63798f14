#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/transport.hpp"
#include "base/array.hpp"

namespace sparsetrain {

/// What the processes of a job do together, on host memory of any size. All make the same calls in
/// the same order. When one fails inside run_collectively(), the others' next call throws.
class ProcessGroup {
 public:
  explicit ProcessGroup(std::unique_ptr<Transport> transport)
      : transport_(std::move(transport)), messages_(transport_->size()) {}

  Transport& transport() const { return *transport_; }
  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }

  /// As Ranks::together(). Calls may nest.
  void run_collectively(const std::function<void()>& work);

  /// Trades `message_for(peer)` with each other rank. No two ranks trade more than `longest` bytes.
  template <class MessageFor>
  void all_to_all(Index longest, const MessageFor& message_for) {
    for (Index round = 0; round * Transport::kMostBytes < std::max<Index>(longest, 1); ++round) {
      for (int peer = 0; peer < size(); ++peer) {
        const Transport::Message whole = peer == rank() ? Transport::Message{} : message_for(peer);
        messages_[peer] = {cut(whole.sent, Transport::kMostBytes, round),
                           cut(whole.received, Transport::kMostBytes, round)};
      }
      if (!transport_->do_round(messages_)) share_failures({}, nullptr);
    }
  }

  void barrier() {
    all_to_all(0, [](int) { return Transport::Message{}; });
  }

  /// Each rank's part of `values` is copied to all.
  template <class T>
  void all_gather(std::span<T> values) {
    all_to_all(bytes_of<T>(part_length(values)), [&](int peer) {
      return Transport::Message{std::as_bytes(part(values, rank())),
                                std::as_writable_bytes(part(values, peer))};
    });
  }

  /// Each rank's part of `values` is summed over all ranks, by that rank alone and in one order.
  template <class T>
  void reduce_scatter(std::span<T> values) {
    constexpr Index kMost = Transport::kMostBytes / sizeof(T);
    for (Index round = 0; round * kMost < part_length(values); ++round) {
      const std::span<T> own = cut(part(values, rank()), kMost, round);
      terms_.reserve(bytes_of<T>(size() * std::ssize(own)));
      const auto terms_of = [&](int peer) {
        return std::span(reinterpret_cast<T*>(terms_.data()) + peer * own.size(), own.size());
      };
      all_to_all(Transport::kMostBytes, [&](int peer) {
        return Transport::Message{std::as_bytes(cut(part(values, peer), kMost, round)),
                                  std::as_writable_bytes(terms_of(peer))};
      });
      for (int peer = 0; peer < size(); ++peer) {
        if (peer == rank()) continue;
        const std::span<const T> terms = terms_of(peer);
        for (std::size_t i = 0; i < own.size(); ++i) own[i] += terms[i];
      }
    }
  }

  /// Leaves the same bits on every rank.
  template <class T>
  void all_reduce(std::span<T> values) {
    reduce_scatter(values);
    all_gather(values);
  }

  /// From rank 0, which sends it only once.
  template <class T>
  void broadcast(std::span<T> values) {
    all_to_all(bytes_of<T>(part_length(values)), [&](int peer) {
      if (rank() == 0) return Transport::Message{.sent = std::as_bytes(part(values, peer))};
      if (peer == 0)
        return Transport::Message{.received = std::as_writable_bytes(part(values, rank()))};
      return Transport::Message{};
    });
    all_gather(values);
  }

  // What each rank passes, in rank order.
  template <class T>
  std::vector<T> all_gather_values(const T& own) {
    std::vector<T> all(size(), own);
    all_gather(std::span(all));
    return all;
  }
  std::vector<std::string> all_gather_texts(std::string_view own);

  /// Returns this rank's among the texts that `sender` passes, one for each rank.
  std::string scatter_texts(int sender, std::vector<std::string> texts);

 private:
  template <class T>
  static std::span<T> cut(std::span<T> values, Index length, Index index) {
    const Range range = piece(std::ssize(values), length, index);
    return values.subspan(range.begin, range.size());
  }

  template <class T>
  Index part_length(std::span<T> values) const {
    return divide_up(std::ssize(values), size());
  }

  template <class T>
  std::span<T> part(std::span<T> values, int rank) const {
    return cut(values, part_length(values), rank);
  }

  [[noreturn]] void share_failures(const Failure& own, const std::exception_ptr& cause);
  Failure named(int rank, Failure failure, Index others = 0) const;

  std::unique_ptr<Transport> transport_;
  std::vector<Transport::Message> messages_;
  Array<std::byte> terms_;
  std::exception_ptr shared_;  ///< the latest error that all ranks have thrown
};

/// A process with no group is its own first rank.
inline bool is_first_rank(const ProcessGroup* group) {
  return group == nullptr || group->rank() == 0;
}

/// With no process group, the values are their own sums.
template <class T>
void all_reduce(ProcessGroup* group, std::span<T> values) {
  if (group != nullptr) group->all_reduce(values);
}

/// Whether any process passes true.
inline bool in_any_process(ProcessGroup* group, bool here) {
  return group == nullptr ? here : std::ranges::max(group->all_gather_values(int{here})) != 0;
}

/// With no process group, it just does the work.
inline void run_collectively(ProcessGroup* group, const std::function<void()>& work) {
  group == nullptr ? work() : group->run_collectively(work);
}

}  // namespace sparsetrain
