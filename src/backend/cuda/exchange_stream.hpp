#pragma once

#include <array>

#include "backend/collective.hpp"
#include "backend/cuda/resources.hpp"

namespace sparsetrain::cuda {

/// The stream on which a replica's exchanges run beside its step, and the events around each.
class ExchangeStream {
 public:
  ExchangeStream() {
    for (Event& event : ready_) event = make_event();
    for (Event& event : done_) event = make_event();
  }

  cudaStream_t get() const { return stream_.get(); }

  Pending next() {
    ticket_ = (ticket_ + 1) % kTickets;
    return {ticket_};
  }

  /// When the replica's buffer may be read, and when its part of the exchange is over.
  const Event& ready(Pending pending) const { return ready_[pending.ticket]; }
  const Event& done(Pending pending) const { return done_[pending.ticket]; }

 private:
  /// Twice as many as a step has under way, since another replica may be a step behind.
  static constexpr int kTickets = 6;

  Stream stream_ = make_stream(Priority::kHigh);
  std::array<Event, kTickets> ready_;
  std::array<Event, kTickets> done_;
  int ticket_ = 0;
};

}  // namespace sparsetrain::cuda
