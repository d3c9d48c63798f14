#include "hardware/gpu_scaling.hpp"

#include <fmt/format.h>

#include <cmath>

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

/// Ids follow a power law, so a batch's touched rows grow about as this power of its size.
constexpr double kTouchedGrowth = 0.75;

/// `touched` is the share of the table that a batch of this size updates.
double estimated_speedup(const EnginePlan& plan, const TrainConfig& training, Index batch_size,
                         double touched, int gpus) {
  const Network& network = plan.network;
  const auto rows = static_cast<double>(batch_size);
  const auto width = static_cast<double>(network.width(0));
  const double table = static_cast<double>(network.features) * width;
  double dense = network.parameters() - table;
  auto units = static_cast<double>(network.units());
  if (training.samples_outputs()) {
    const SparseMatrix& targets = *plan.batches.examples.targets;
    const Index labels = batch_size * targets.nonzeros() / targets.rows;
    const auto idle = static_cast<double>(
        std::max<Index>(network.outputs() - training.objective.sampled_softmax - labels, 0));
    dense -= idle * static_cast<double>(network.hidden.back() + 1);
    units -= idle;
  }

  const double drawn =
      network.tied ? static_cast<double>(std::min(training.objective.negatives, network.outputs()))
                   : 0;
  if (network.tied) {
    dense = drawn * width;
    units = width + drawn;
  }

  const bool sharded = plan.placement == Placement::kSharded;
  const double table_seconds = touched * table * kUpdateBytes / kMemoryBytesASecond;
  // GPUs divide a wide last layer and its update, and exchange its inputs and their deltas.
  const bool shares_outputs = has_wide_outputs(network) && (sharded || training.has_idle_rows());
  const double last_inputs = shares_outputs ? static_cast<double>(network.hidden.back()) : 0;
  const double shared = last_inputs * static_cast<double>(network.outputs());
  const double mirrored = dense - shared;
  const double divided =
      shared * kUpdateBytes / kMemoryBytesASecond +
      rows * (6 * dense / kFlopsASecond + units * kOutputBytes / kMemoryBytesASecond) +
      (sharded ? table_seconds : 0);
  const double repeated = kLaunchSeconds + mirrored * kUpdateBytes / kMemoryBytesASecond +
                          (sharded ? 0 : table_seconds);
  // A tied step exchanges the vectors of its users and their targets, and then their deltas.
  const SparseMatrix& features = *plan.batches.examples.features;
  const double length =
      static_cast<double>(features.nonzeros()) / static_cast<double>(features.rows);
  const double of_table = network.tied ? 3 * rows * width * (1 + std::min(length / 2, 32.0))
                          : sharded    ? 2 * rows * width
                          : training.has_idle_rows() ? rows * width
                                                     : 2 * table;
  const double exchanges =
      kExchangeSeconds + 4 * (of_table + 2 * mirrored + 2 * rows * last_inputs) * (gpus - 1) /
                             gpus / kLinkBytesASecond;
  return (repeated + divided) / (repeated + divided / gpus + exchanges);
}

}  // namespace

std::string scaling_warning(const EnginePlan& plan, const TrainConfig& training, Index rows,
                            double touched_share, int gpus) {
  if (gpus <= 1) return "";
  const Index given = plan.batches.batch_size;
  const double touched = training.has_idle_rows() ? touched_share : 1;
  const auto pays_at = [&](Index factor) {
    const double share = std::min(touched * std::pow(factor, kTouchedGrowth), 1.0);
    return estimated_speedup(plan, training, factor * given, share, gpus) >= kWorthwhile;
  };
  if (pays_at(1)) return "";
  const Index rows_each = divide_up(given, gpus);
  const std::string finding = fmt::format(
      "{} GPUs are unlikely to be much faster than one at {} row{} each, and may be slower.", gpus,
      rows_each, rows_each == 1 ? "" : "s");
  for (Index factor = 2; factor * given <= std::min<Index>(rows, 1 << 16); factor *= 2) {
    if (!pays_at(factor)) continue;
    return fmt::format(
        "{} They should pay from --batch-size {}. An epoch then has {} steps, and may need a "
        "higher --lr.",
        finding, factor * given, divide_up(rows, factor * given));
  }
  return finding +
         " No batch size changes that for this data and network, so use one GPU unless the model "
         "needs their memory.";
}

}  // namespace sparsetrain
