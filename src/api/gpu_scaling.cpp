#include "api/gpu_scaling.hpp"

#include <fmt/format.h>

#include "train/first_layer.hpp"

namespace sparsetrain {
namespace {

// Rough rates of an H100 with NVLink. They are estimates, and serve only to tell a batch that is
// far too small.
constexpr double kLaunchSeconds = 35e-6;    // of a step's chain
constexpr double kExchangeSeconds = 45e-6;  // the latency of its three exchanges
constexpr double kMemoryBytesASecond = 2e12;
constexpr double kLinkBytesASecond = 150e9;
constexpr double kFlopsASecond = 30e12;

constexpr double kUpdateBytes = 36;  // A weight and its moments are read twice and written once.
constexpr double kOutputBytes = 40;  // An output and its delta are read or written ten times.
constexpr double kWorthwhile = 1.3;

double estimated_speedup(const EnginePlan& plan, const Training& training, const Batches& batches,
                         int gpus) {
  const Network& network = plan.network;
  const auto rows = static_cast<double>(batches.batch_size);
  const auto width = static_cast<double>(network.width(0));
  const double table = static_cast<double>(network.features) * width;
  const double updated = training.has_idle_rows() ? table * touched_share(batches) : table;
  double dense = network.parameters() - table;
  auto units = static_cast<double>(network.units());
  if (training.samples_outputs()) {
    const SparseMatrix& targets = *batches.examples.targets;
    const Index labels = batches.batch_size * targets.nonzeros() / targets.rows;
    const auto idle = static_cast<double>(
        std::max<Index>(network.outputs() - training.objective.sampled_softmax - labels, 0));
    dense -= idle * static_cast<double>(network.hidden.back() + 1);
    units -= idle;
  }

  const bool sharded = plan.placement == Placement::kSharded;
  const double table_seconds = updated * kUpdateBytes / kMemoryBytesASecond;
  const double divided =
      rows * (6 * dense / kFlopsASecond + units * kOutputBytes / kMemoryBytesASecond) +
      (sharded ? table_seconds : 0);
  const double repeated =
      kLaunchSeconds + dense * kUpdateBytes / kMemoryBytesASecond + (sharded ? 0 : table_seconds);
  const double of_table = sharded                    ? 2 * rows * width
                          : training.has_idle_rows() ? rows * width
                                                     : 2 * table;
  const double exchanges =
      kExchangeSeconds + 4 * (of_table + 2 * dense) * (gpus - 1) / gpus / kLinkBytesASecond;
  return (repeated + divided) / (repeated + divided / gpus + exchanges);
}

}  // namespace

std::string scaling_warning(const EnginePlan& plan, const Training& training, int gpus) {
  Batches batches = plan.batches;
  const auto pays = [&] { return estimated_speedup(plan, training, batches, gpus) >= kWorthwhile; };
  if (gpus <= 1 || pays()) return "";
  const Index rows_each = divide_up(batches.batch_size, gpus);
  const std::string finding = fmt::format(
      "{} GPUs are unlikely to be much faster than one at {} row{} each, and may be slower.", gpus,
      rows_each, rows_each == 1 ? "" : "s");
  // An epoch of a few steps would learn little.
  const Index largest = std::min<Index>(std::ssize(batches.order) / 8, 1 << 16);
  while ((batches.batch_size *= 2) <= largest) {
    if (!pays()) continue;
    return fmt::format("{} They should pay from --batch-size {}, which may want a higher --lr.",
                       finding, batches.batch_size);
  }
  return finding +
         " No batch size that suits this data and network changes that, so use one GPU unless the "
         "model needs their memory.";
}

}  // namespace sparsetrain
