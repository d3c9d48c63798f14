#include "sparsetrain/parity.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "dataset/encoded_data.hpp"
#include "explain/excerpt.hpp"
#include "fit/starting_point.hpp"
#include "hardware/hardware.hpp"
#include "hardware/probe.hpp"
#include "reference/rounding.hpp"
#include "sparsetrain/option_table.hpp"

namespace sparsetrain {

bool ParityReport::agrees() const {
  return std::all_of(devices.begin(), devices.end(), [](const DeviceParity& device) {
    return std::all_of(device.tensors.begin(), device.tensors.end(),
                       std::mem_fn(&Discrepancy::is_explained));
  });
}

ParityReport check_parity(const Dataset& data, const TrainerOptions& options, Index batch_size) {
  check_options({.fit = {.batch_size = batch_size}});
  describe_hardware(options.hardware);  // Refuses a GPU that is not there.
  // A linear model that starts at 0 would leave its product unchecked.
  TrainerOptions drawn = options;
  if (drawn.network.initializer == Initializer::kAuto)
    drawn.network.initializer = Initializer::kHeNormal;
  const StartingPoint start(data.schema(), drawn);
  if (start.network.tied) {
    refuse(
        "parity compares the layers of a network, and a tied model has none. Leave out --tied and "
        "--init: each run on GPUs checks the tied step against the CPU's by itself.");
  }
  const TrainConfig training{.seed = options.seed, .objective = options.objective};
  training.validate(start.network);
  const EncodedData encoded(data, start.network.input(), true);
  const std::vector<Index> rows = sample_places(data.rows(), batch_size, options.seed);
  const Excerpt excerpt(start.network, *start.weights, *encoded.rows(), rows);
  const Network& network = excerpt.network();
  const auto units = static_cast<double>(network.units());
  require_memory(64 * network.parameters() + 256 * units * static_cast<double>(rows.size()),
                 "the float64 reference",
                 "Use narrower --hidden layers or a smaller --batch-size.");

  ParityReport report{.rows = std::ssize(rows), .ignored = encoded.ignored()};
  const auto add = [&](const Hardware& hardware, const std::string& detail) {
    const Precision precision = options.hardware.precision;
    const Probe probe = probe_first_step(hardware.make_devices().front(), network, excerpt,
                                         excerpt.batch(), training, precision);
    report.devices.push_back(reference::compare(probe, network, excerpt, excerpt.batch(),
                                                training.seed, training.objective, precision));
    report.devices.back().device = hardware.description() + detail;
  };
  const DeviceKind kind = options.hardware.device;
  if (kind != DeviceKind::kCuda) add(Hardware({.device = DeviceKind::kCpu}), "");
  const Index gpus = kind == DeviceKind::kCpu ? 0 : std::ssize(survey_gpus().usable());
  for (int gpu = 0; gpu < gpus; ++gpu) {
    add(Hardware({.gpus = 1}, gpu), ", gather kernels");
    add(Hardware({.gpus = 1, .cuda = {SparseKernels::kCusparse}}, gpu), ", cuSPARSE");
  }
  return report;
}

}  // namespace sparsetrain
