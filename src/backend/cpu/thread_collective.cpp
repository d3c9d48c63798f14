#include "backend/cpu/thread_collective.hpp"

#include <algorithm>
#include <functional>

#include "backend/direct_exchange.hpp"
#include "base/barrier.hpp"
#include "base/flush_denormals.hpp"

namespace sparsetrain::cpu {
namespace {

struct Meeting {
  explicit Meeting(int replicas) : barrier(replicas), buffers(replicas) {}

  Barrier barrier;
  std::vector<float*> buffers;
};

/// Replicas read and write one another's buffers directly, between two barriers.
class ThreadCollective final : public Collective {
 public:
  ThreadCollective(int rank, std::shared_ptr<Meeting> meeting)
      : Collective(rank, static_cast<int>(meeting->buffers.size())), meeting_(std::move(meeting)) {}

  void abort(std::string_view) noexcept override { meeting_->barrier.cancel(); }

 private:
  Pending start(Exchange exchange, std::span<float> values) override {
    const Range own = own_part(std::ssize(values), rank(), size());
    meeting_->buffers[rank()] = values.data();
    meet();
    const FlushDenormals flush;
    constexpr Index kRun = 2048;  // What is summed is still in cache when it is sent.
    for (Index first = own.begin; first < own.end; first += kRun) {
      exchange_directly(
          exchange, rank(), meeting_->buffers, {first, std::min(first + kRun, own.end)},
          [](const float* from, Index count, float* to) {
            std::transform(to, to + count, from, to, std::plus<>());
          },
          [](const float* from, Index count, float* to) { std::copy_n(from, count, to); });
    }
    meet();
    return {};
  }

  void join(Pending) override {}

  void meet() {
    if (!meeting_->barrier.arrive_and_wait()) throw Aborted();
  }

  std::shared_ptr<Meeting> meeting_;
};

}  // namespace

std::vector<std::unique_ptr<Collective>> make_thread_collectives(int replicas) {
  const auto meeting = std::make_shared<Meeting>(replicas);
  std::vector<std::unique_ptr<Collective>> ends(replicas);
  for (int rank = 0; rank < replicas; ++rank) {
    ends[rank] = std::make_unique<ThreadCollective>(rank, meeting);
  }
  return ends;
}

}  // namespace sparsetrain::cpu
