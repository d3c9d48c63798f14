#include "sparsetrain/parity.hpp"

#include <algorithm>

#include "base/machine.hpp"
#include "dataset/encoded_data.hpp"
#include "fit/starting_point.hpp"
#include "hardware/hardware.hpp"
#include "hardware/probe.hpp"
#include "reference/rounding.hpp"
#include "sparse/remap.hpp"
#include "sparse/row_order.hpp"
#include "sparsetrain/option_table.hpp"

namespace sparsetrain {
namespace {

/// Some rows and a network cut down to the features that they touch, so that a table of millions
/// of rows needs no dense gradient in float64.
class Excerpt final : public WeightSource {
 public:
  Excerpt(const StartingPoint& start, const Rows& rows)
      : whole_(start),
        rows_(rows),
        features_(copy_of(*rows.examples.features)),
        touched_(features_.indices.begin(), features_.indices.end()) {
    rows_.examples.features = &features_;
    if (touched_.empty()) touched_.push_back(0);
    std::sort(touched_.begin(), touched_.end());
    touched_.erase(std::unique(touched_.begin(), touched_.end()), touched_.end());
    for (std::int32_t& column : features_.indices) {
      column = static_cast<std::int32_t>(
          std::lower_bound(touched_.begin(), touched_.end(), column) - touched_.begin());
    }
    features_.columns = std::ssize(touched_);
  }

  Network network() const {
    Network network = whole_.network;
    network.features = features_.columns;
    network.encoding = {};
    return network;
  }

  Batches batch() const { return {rows_.examples, rows_.order, rows_.count()}; }

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override {
    if (!tensor.is_table()) return whole_.weights->read(tensor, first_row, values);
    const Tensor table = whole_.network.tensors().front();
    for (Index row = 0; row < std::ssize(values) / table.width; ++row) {
      whole_.weights->read(table, touched_[first_row + row],
                           values.subspan(row * table.width, table.width));
    }
  }

 private:
  const StartingPoint& whole_;
  Rows rows_;
  SparseMatrix features_;
  std::vector<std::int32_t> touched_;
};

Rows gather(const RowSource& source, std::span<const std::int32_t> rows, Window& buffer) {
  buffer.clear();
  for (Index i = 0; i < std::ssize(source.chunks()); ++i) {
    const Range place = source.chunks()[i].place;
    std::vector<std::int32_t> within;
    for (const std::int32_t row : rows) {
      if (row >= place.begin && row < place.end)
        within.push_back(static_cast<std::int32_t>(row - place.begin));
    }
    std::ranges::sort(within);
    if (!within.empty()) buffer.append({source.read(i, Need::kAll).rows().examples, within});
  }
  return buffer.finish();
}

}  // namespace

bool ParityReport::agrees() const {
  return std::all_of(devices.begin(), devices.end(), [](const DeviceParity& device) {
    return std::all_of(device.tensors.begin(), device.tensors.end(),
                       std::mem_fn(&Discrepancy::is_explained));
  });
}

ParityReport check_parity(const Dataset& data, const TrainerOptions& options, Index batch_size) {
  check_options({.fit = {.batch_size = batch_size}});
  describe_hardware(options.hardware);  // Refuses a GPU that is not there.
  const StartingPoint start(data.schema(), options);
  const TrainConfig training{.seed = options.seed, .objective = options.objective};
  training.validate(start.network);
  const EncodedData encoded(data, start.network.input(), true);
  Array<std::int32_t> rows = all_rows(data.rows());
  shuffle_rows(rows, options.seed);
  rows.truncate(batch_size);
  Window chosen;
  const Excerpt excerpt(start, gather(*encoded.rows(), rows, chosen));
  const Network network = excerpt.network();
  const auto units = static_cast<double>(network.units());
  require_memory(64 * network.parameters() + 256 * units * static_cast<double>(rows.size()),
                 "the float64 reference",
                 "Use narrower --hidden layers or a smaller --batch-size.");

  ParityReport report{.rows = rows.size(), .ignored = encoded.ignored()};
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
