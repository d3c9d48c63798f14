#include "backend/cuda/copy_collective.hpp"

#include "backend/cuda/exchange_stream.hpp"
#include "backend/cuda/phase.hpp"
#include "backend/direct_exchange.hpp"

namespace sparsetrain::cuda {
namespace {

struct Meeting {
  explicit Meeting(std::size_t replicas) : buffers(replicas), streams(replicas) {}

  std::vector<float*> buffers;
  std::vector<ExchangeStream> streams;
};

/// The hosts meet only so that each event is recorded before another replica waits for it.
class CopyCollective final : public Collective {
 public:
  CopyCollective(int rank, std::shared_ptr<Queue> queue, std::shared_ptr<Meeting> meeting)
      : Collective(rank, static_cast<int>(meeting->buffers.size())),
        queue_(std::move(queue)),
        meeting_(std::move(meeting)) {}

  void abort(std::string_view cause) noexcept override { queue_->cancel(cause); }

 private:
  Pending start(Exchange exchange, std::span<float> values) override {
    const Phase phase("exchange");
    queue_->bind();
    ExchangeStream& own = meeting_->streams[rank()];
    const Pending pending = own.next();
    meeting_->buffers[rank()] = values.data();
    check(cudaEventRecord(own.ready(pending).get(), queue_->stream()));
    queue_->meet();
    for (const ExchangeStream& other : meeting_->streams) {
      check(cudaStreamWaitEvent(own.get(), other.ready(pending).get(), 0));
    }
    exchange_directly(
        exchange, rank(), meeting_->buffers, own_part(std::ssize(values), rank(), size()),
        [&](const float* from, Index count, float* to) {
          check(add_floats(queue_->launch_on(own.get()), from, count, to));
        },
        [&](const float* from, Index count, float* to) {
          check(cudaMemcpyAsync(to, from, bytes_of<float>(count), cudaMemcpyDeviceToDevice,
                                own.get()));
        });
    check(cudaEventRecord(own.done(pending).get(), own.get()));
    queue_->meet();
    return pending;
  }

  void join(Pending pending) override {
    for (const ExchangeStream& other : meeting_->streams) {
      check(cudaStreamWaitEvent(queue_->stream(), other.done(pending).get(), 0));
    }
  }

  std::shared_ptr<Queue> queue_;
  std::shared_ptr<Meeting> meeting_;
};

}  // namespace

std::vector<std::unique_ptr<Collective>> make_copy_collectives(
    const std::vector<std::shared_ptr<Queue>>& queues) {
  queues.front()->bind();
  const auto meeting = std::make_shared<Meeting>(queues.size());
  std::vector<std::unique_ptr<Collective>> ends(queues.size());
  for (int rank = 0; rank < std::ssize(queues); ++rank) {
    ends[rank] = std::make_unique<CopyCollective>(rank, queues[rank], meeting);
  }
  return ends;
}

}  // namespace sparsetrain::cuda
