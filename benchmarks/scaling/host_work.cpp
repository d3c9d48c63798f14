// Prints, as JSON for host_work.py, the seconds that one thread spends on a training row in each
// stage between a streamed data set and a GPU. Usage: host_work DATA LABELS MEMORY_LIMIT

#include <fmt/format.h>

#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "dataset/epoch_loader.hpp"
#include "dataset/training_data.hpp"
#include "dataset/window.hpp"

namespace sparsetrain::benchmark {
namespace {

constexpr Index kBatch = 32768;

using Stages = std::map<std::string, double>;

/// Waits for the disk are left out, since the model has a rate of its own for that.
double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// All rows go into one window, which is far larger than any cache.
Stages time_epoch(const RowSource& rows, Window& window) {
  Stages stages;
  const auto timed = [&](const char* name, const auto& work) {
    const double start = processor_seconds();
    work();
    stages[name] += (processor_seconds() - start) / static_cast<double>(rows.rows());
  };
  window.clear();
  for (Index i = 0; i < std::ssize(rows.chunks()); ++i) {
    Chunk chunk;
    timed("decoding", [&] { chunk = rows.read(i, Need::kAll); });
    timed("joining", [&] { window.append_features(chunk.rows()); });
    timed("joining targets", [&] { window.append_others(chunk.rows()); });
  }
  timed("shuffling", [&] { window.order_rows(rows.rows(), 0); });
  const Rows all = window.finish();
  Batches batches{all.examples, all.order, kBatch};
  timed("counting", [&] { note_fullest(batches, 1); });
  return stages;
}

}  // namespace
}  // namespace sparsetrain::benchmark

int main(int argc, char** argv) try {
  namespace st = sparsetrain;
  if (argc != 4) throw std::invalid_argument("give the data, the labels and a memory limit");
  const st::Dataset data =
      st::load_dataset(argv[1], argv[2], {.memory_limit = std::stoll(argv[3])});
  const st::TrainingData split({data, {data.schema(), st::Loss::kSigmoid}, true}, {}, {});
  st::Window window;
  nlohmann::json epochs;
  for (int epoch = 0; epoch < 5; ++epoch)
    epochs.push_back(st::benchmark::time_epoch(*split.rows().training, window));
  fmt::print("{}\n", epochs.dump());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "host_work: %s\n", error.what());
  return 1;
}
