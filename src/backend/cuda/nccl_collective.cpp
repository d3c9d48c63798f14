#include "backend/cuda/nccl_collective.hpp"

#include <nccl.h>

#include <bit>
#include <cstdlib>
#include <thread>

#include "backend/cuda/exchange_stream.hpp"
#include "backend/cuda/phase.hpp"
#include "base/errors.hpp"

namespace sparsetrain::cuda {
namespace {

constexpr std::string_view kRemedy =
    "The link between the GPUs is at fault, not the model or its learning rate. Try "
    "NCCL_P2P_DISABLE=1; if that helps, turn off PCIe ACS or the IOMMU. In a container, raise "
    "--shm-size. NCCL_DEBUG=INFO tells more.";

/// The communicator does not block, so that a rank can always leave a call and abort.
class NcclCollective final : public Collective {
 public:
  NcclCollective(std::shared_ptr<Queue> queue, Shard place, const NcclId& id, double timeout,
                 Transport* transport)
      : Collective(place.rank, place.replicas),
        queue_(std::move(queue)),
        id_(id),
        timeout_(timeout),
        time_limit_(timeout / 10),
        transport_(transport) {}

  ~NcclCollective() override {
    queue_->watch = nullptr;
    queue_->bind_to_release();
    const Phase phase("disconnect");
    if (communicator_ != nullptr) ncclCommDestroy(communicator_);
  }

  void connect() override {
    if (communicator_ != nullptr) return;
    queue_->bind();
    const Phase phase("connect");
    // Not a local: freeing it waits for the GPU, which after a failure only an abort releases.
    auto* values =
        reinterpret_cast<float*>(known_values_.reserve(bytes_of<float>(size() * kPartFloats)));
    queue_->watch = [this](auto waited) { watch(waited); };
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    queue_->meet();
    complete(ncclCommInitRankConfig(&communicator_, size(), std::bit_cast<ncclUniqueId>(id_),
                                    rank(), &config));
    exchange_known_values(values);
    time_limit_ = Seconds(transport_ == nullptr ? timeout_ : transport_->timeout());
  }

  // The last rank's abort waits with no limit for CUDA to release every graph, which a GPU that has
  // faulted may never do. So the cause is shown first, and the watchdog bounds the wait.
  void abort(std::string_view cause) noexcept override {
    if (queue_->cancel(cause)) tell_now(fmt::format("Stopping the GPUs, because: {}", cause));
    queue_->bind_to_release();
    const Phase phase("abort exchanges");
    if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
  }

 private:
  using Seconds = Queue::Seconds;

  /// Enough to leave NCCL's small-message protocol behind.
  static constexpr Index kPartFloats = 1 << 16;

  // An allocation or a kernel's first load on any GPU can wait for its peers. Were one of them
  // already inside an exchange that this thread has yet to launch, neither would ever return. So
  // outside graphs the threads meet around each launch.
  Pending start(Exchange exchange, std::span<float> values) override {
    const Phase phase("exchange");
    queue_->bind();
    const Pending pending = stream_.next();
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(queue_->stream(), &capture));
    follow(stream_.get(), queue_->stream(), stream_.ready(pending));
    if (capture == cudaStreamCaptureStatusNone) {
      queue_->meet();
      complete(launch(exchange, values));
      queue_->meet();
    } else {
      complete_in_capture(launch(exchange, values));
    }
    check(cudaEventRecord(stream_.done(pending).get(), stream_.get()));
    return pending;
  }

  void join(Pending pending) override {
    check(cudaStreamWaitEvent(queue_->stream(), stream_.done(pending).get(), 0));
  }

  ncclResult_t launch(Exchange exchange, std::span<float> values) {
    float* all = values.data();
    const std::size_t part = values.size() / size();
    float* own = all + rank() * part;
    switch (exchange) {
      case Exchange::kAllReduce:
        return ncclAllReduce(all, all, values.size(), ncclFloat, ncclSum, communicator_,
                             stream_.get());
      case Exchange::kAllGather:
        return ncclAllGather(own, all, part, ncclFloat, communicator_, stream_.get());
      case Exchange::kReduceScatter:
        return ncclReduceScatter(all, own, part, ncclFloat, ncclSum, communicator_, stream_.get());
      case Exchange::kBroadcast:
        return ncclBroadcast(all, all, values.size(), ncclFloat, 0, communicator_, stream_.get());
    }
    return ncclInvalidArgument;
  }

  /// A call in progress is still queuing from NCCL's own thread, and its stream must be left alone.
  void complete(ncclResult_t status) {
    if (!is_over(status)) queue_->poll([this] { return is_over(present_status()); });
  }

  /// NCCL's thread is then editing the graph, which an exception would destroy under it. That needs
  /// no peer, so a cancellation can wait for it. The watchdog bounds the wait.
  void complete_in_capture(ncclResult_t status) const {
    for (; !is_over(status); status = present_status()) std::this_thread::yield();
  }

  ncclResult_t present_status() const {
    ncclResult_t status = ncclSuccess;
    const ncclResult_t query = ncclCommGetAsyncError(communicator_, &status);
    return query == ncclSuccess ? status : query;
  }

  bool is_over(ncclResult_t status) const {
    if (status == ncclSuccess || status == ncclInProgress) return status == ncclSuccess;
    check(cudaGetLastError());  // A fault of the GPU itself is no fault of the link.
    fail("GPU {}: NCCL: {}. {} {}", queue_->ordinal(), ncclGetErrorString(status),
         ncclGetLastError(communicator_), kRemedy);
  }

  void watch(Seconds waited) const {
    if (communicator_ == nullptr) return;
    // NCCL need not notice that a process has failed. In the first second the exchange may still be
    // one that it took part in.
    if (transport_ != nullptr && waited > Seconds(1) && transport_->has_any_withdrawn())
      throw Aborted();
    is_over(present_status());
    if (waited > time_limit_) {
      fail("GPU {} has had no answer from the other GPUs for {:g} s. {}", queue_->ordinal(),
           time_limit_.count(), kRemedy);
    }
  }

  /// All numbers here are small and whole, so their sums are exact in any order.
  void exchange_known_values(float* device_values) {
    const Index count = size() * kPartFloats;
    const auto known = [](Index i) {
      const Index part = i / kPartFloats;
      return static_cast<float>((part + 1) * (i % 7 + 1));
    };
    std::vector<float> values(count);
    for (Index i = rank() * kPartFloats; i < (rank() + 1) * kPartFloats; ++i) values[i] = known(i);
    queue_->upload(std::as_bytes(std::span(values)), device_values);

    for (const Exchange exchange : {Exchange::kAllGather, Exchange::kAllReduce}) {
      join(start(exchange, std::span(device_values, count)));
      queue_->download(device_values, std::as_writable_bytes(std::span(values)));
      const bool summed = exchange == Exchange::kAllReduce;
      for (Index i = 0; i < count; ++i) {
        const float expected = known(i) * static_cast<float>(summed ? size() : 1);
        const Index sender = i / kPartFloats;
        if (values[i] == expected || (!summed && sender == rank())) continue;
        fail("GPU {} (replica {}) received {} in place of {} from {} in the start-up test. {}",
             queue_->ordinal(), rank(), values[i], expected,
             summed ? "the sum over all replicas" : fmt::format("replica {}", sender), kRemedy);
      }
      queue_->meet();  // Whoever saw wrong values has said so before they can spread.
    }
  }

  std::shared_ptr<Queue> queue_;
  NcclId id_;
  double timeout_;
  Seconds time_limit_;  ///< of a wait: a tenth of that until the links have been tested
  Transport* transport_;
  ExchangeStream stream_;
  DeviceBuffer known_values_;
  ncclComm_t communicator_ = nullptr;
};

// NCCL reads these on threads of its own, so they are set before its first call. A user's own
// settings stand.
void set_nccl_defaults() {
  // Sums inside an NVLink switch can differ from run to run.
  setenv("NCCL_NVLS_ENABLE", "0", 0);
  // Mixing adds events to each captured exchange, and has been tied to hangs. It is not needed:
  // graphs are launched on one stream, and each pass drains before the next uncaptured call.
  setenv("NCCL_GRAPH_MIXING_SUPPORT", "0", 0);
}

}  // namespace

NcclId make_nccl_id() {
  set_nccl_defaults();
  const Phase phase("connect");
  ncclUniqueId id;
  if (const ncclResult_t status = ncclGetUniqueId(&id); status != ncclSuccess) {
    fail("NCCL cannot start: {}. NCCL_DEBUG=INFO tells more.", ncclGetErrorString(status));
  }
  return std::bit_cast<NcclId>(id);
}

std::unique_ptr<Collective> make_nccl_collective(std::shared_ptr<Queue> queue, Shard place,
                                                 const NcclId& id, double timeout,
                                                 Transport* transport) {
  set_nccl_defaults();
  queue->bind();
  const Phase phase("start");
  return std::make_unique<NcclCollective>(std::move(queue), place, id, timeout, transport);
}

std::vector<std::unique_ptr<Collective>> make_nccl_collectives(
    const std::vector<std::shared_ptr<Queue>>& queues, const Settings& settings) {
  Transport* const transport = settings.transport;
  Shard place = transport == nullptr ? Shard{0, static_cast<int>(queues.size())}
                                     : Shard{transport->rank(), transport->size()};
  NcclId id = place.rank == 0 ? make_nccl_id() : NcclId{};
  if (transport != nullptr) settings.broadcast(id);
  std::vector<std::unique_ptr<Collective>> ends;
  for (const std::shared_ptr<Queue>& queue : queues) {
    ends.push_back(make_nccl_collective(queue, place, id, settings.options.timeout, transport));
    ++place.rank;
  }
  return ends;
}

}  // namespace sparsetrain::cuda
