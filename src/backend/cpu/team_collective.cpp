#include "backend/cpu/team_collective.hpp"

#include "base/flush_denormals.hpp"

namespace sparsetrain::cpu {
namespace {

class TeamCollective final : public Collective {
 public:
  explicit TeamCollective(Team& team) : Collective(team.rank(), team.size()), team_(team) {}

  void abort(std::string_view) noexcept override {}  // Team::together() tells the others.

 private:
  Pending start(Exchange exchange, std::span<float> values) override {
    const FlushDenormals flush;
    if (exchange == Exchange::kAllReduce) team_.sum(values);
    if (exchange == Exchange::kAllGather) team_.share_parts(values);
    if (exchange == Exchange::kReduceScatter) team_.sum_parts(values);
    if (exchange == Exchange::kBroadcast) team_.broadcast(values);
    return {};
  }

  void join(Pending) override {}

  Team& team_;
};

}  // namespace

std::unique_ptr<Collective> make_team_collective(Team& team) {
  return std::make_unique<TeamCollective>(team);
}

}  // namespace sparsetrain::cpu
