#include "distributed/host_collective.hpp"

#include "base/flush_denormals.hpp"

namespace sparsetrain::cpu {
namespace {

class HostCollective final : public Collective {
 public:
  explicit HostCollective(ProcessGroup& group)
      : Collective(group.rank(), group.size()), group_(group) {}

  void abort(std::string_view) noexcept override {
  }  // ProcessGroup::run_collectively() tells the others.

 private:
  Pending start(Exchange exchange, std::span<float> values) override {
    const FlushDenormals flush;
    if (exchange == Exchange::kAllReduce) group_.all_reduce(values);
    if (exchange == Exchange::kAllGather) group_.all_gather(values);
    if (exchange == Exchange::kReduceScatter) group_.reduce_scatter(values);
    if (exchange == Exchange::kBroadcast) group_.broadcast(values);
    return {};
  }

  void join(Pending) override {}

  ProcessGroup& group_;
};

}  // namespace

std::unique_ptr<Collective> make_host_collective(ProcessGroup& group) {
  return std::make_unique<HostCollective>(group);
}

}  // namespace sparsetrain::cpu
