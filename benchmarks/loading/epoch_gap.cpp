// How long the device waits between the last step of one epoch and the first of the next.

#include <fmt/format.h>

#include <chrono>
#include <numeric>
#include <utility>

#include "sparsetrain/sparsetrain.hpp"

namespace st = sparsetrain;

int main() try {
  using Clock = std::chrono::steady_clock;
  constexpr st::Index kRows = 16'000'000;
  constexpr std::int32_t kFeatures = 1000;
  std::vector<st::Index> offsets(kRows + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  std::vector<std::int32_t> indices(kRows);
  std::vector<std::int32_t> classes(kRows);
  for (st::Index row = 0; row < kRows; ++row)
    classes[row] = (indices[row] = static_cast<std::int32_t>(row % kFeatures)) % 2;
  const st::Dataset data = st::view_dataset({kFeatures, offsets, indices}, classes);

  // One thread trains, which leaves a core to the loader. On the other first-layer path, the CPU's
  // first step would include its look-ahead, which is work for the steps to come and no wait.
  st::Trainer trainer(data.schema(), {.network = {.hidden = {16}},
                                      .optimizer = {.first_layer = st::FirstLayer::kDense},
                                      .hardware = {.device = st::DeviceKind::kCpu, .threads = 1}});
  Clock::time_point last;
  fmt::print(
      "## Between epochs\n\n| before epoch | ns a row, with its first step |\n| --- | --- |\n");
  const auto on_progress = [&](const st::Progress& progress) {
    const std::chrono::duration<double, std::nano> gap =
        Clock::now() - std::exchange(last, Clock::now());
    if (progress.epoch > 1 && progress.batches_done == 1)
      fmt::print("| {} | {:.2f} |\n", progress.epoch, gap.count() / kRows);
  };
  trainer.fit(data,
              {.epochs = 4, .batch_size = 4096, .validation_split = 0, .on_progress = on_progress});
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
