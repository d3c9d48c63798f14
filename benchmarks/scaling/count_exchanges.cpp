// Prints, as JSON for gpu_model.py, the work of a step and the bytes that the engine's replicas
// exchange in it. Usage: count_exchanges FOLDER MOST_REPLICAS WORKLOAD...

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "backend/cpu/cpu_devices.hpp"
#include "benchmarks/common/step_work.hpp"
#include "benchmarks/common/workload_files.hpp"
#include "engine/data_parallel_engine.hpp"
#include "engine/first_layer.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain::benchmark {
namespace {

/// The first `rows` rows, without the columns from `columns` on.
SparseMatrix corner(const SparseMatrix& whole, Index rows, Index columns) {
  const Index most = whole.offsets[rows];
  SparseMatrix part{rows, columns, Array<Index>(rows + 1), Array<std::int32_t>(most),
                    Array<float>(most)};
  Index next = 0;
  for (Index row = 0; row < rows; ++row) {
    for (Index k = whole.row(row).begin; k < whole.row(row).end; ++k) {
      if (whole.indices[k] >= columns) break;
      part.indices[next] = whole.indices[k];
      part.values[next++] = whole.values[k];
    }
    part.offsets[row + 1] = next;
  }
  return part;
}

struct Setup {
  Batches batches;
  int replicas;
  Placement placement;
  TrainConfig training;
};

/// The bytes of a step's buffers, for each kind of exchange, with a table of `features` rows.
nlohmann::json exchanged_bytes(Network network, const Setup& setup, Index features) {
  constexpr Index kSteps = 2;
  const Examples& examples = setup.batches.examples;
  const SparseMatrix cut = corner(*examples.features, kSteps * setup.batches.batch_size, features);
  const Array<std::int32_t> order = all_rows(cut.rows);
  network.features = features;
  std::vector<Device> devices = cpu::make_devices(setup.replicas, setup.replicas);
  const Collective& collective = *devices.front().collective;
  DataParallelEngine engine(std::move(devices), network, setup.training, InitialWeights(0),
                            setup.placement);
  engine.train({{&cut, examples.targets}, order, setup.batches.batch_size});
  return {{"all-reduce", collective.bytes(Exchange::kAllReduce) / kSteps},
          {"all-gather", collective.bytes(Exchange::kAllGather) / kSteps},
          {"reduce-scatter", collective.bytes(Exchange::kReduceScatter) / kSteps}};
}

/// Many copies of a wide table need not fit in memory, so two smaller ones stand for it, provided
/// that they exchange the same bytes.
nlohmann::json exchanged_bytes(const Network& network, const Setup& setup) {
  constexpr Index kMostFeatures = 4096;
  nlohmann::json bytes = exchanged_bytes(network, setup, std::min(network.features, kMostFeatures));
  if (network.features > kMostFeatures &&
      bytes != exchanged_bytes(network, setup, kMostFeatures / 2)) {
    throw std::runtime_error("the bytes exchanged grow with the features of a wide table");
  }
  return bytes;
}

/// Many replicas of a large batch need not fit either. The bytes are linear in its rows.
nlohmann::json bytes_of_batch(const Network& network, Setup setup, Index rows) {
  constexpr Index kRows = 64;
  setup.batches.batch_size = kRows;
  nlohmann::json bytes = exchanged_bytes(network, setup);
  setup.batches.batch_size = 2 * kRows;
  const nlohmann::json more = exchanged_bytes(network, setup);
  for (auto [kind, count] : bytes.items()) {
    const Index growth = more[kind].get<Index>() - count.get<Index>();
    count = count.get<Index>() + growth * (rows - kRows) / kRows;
  }
  return bytes;
}

/// The batch is `multiple` times the workload's, in all or, if it `grows`, on each replica.
void count_series(const Workload& workload, const char* name, Index multiple, bool grows,
                  int most_replicas, nlohmann::json& counts) {
  for (int replicas = 1; replicas <= most_replicas; replicas *= 2) {
    Batches batches = workload.batches();
    const Index rows = batches.batch_size *= multiple * (grows ? replicas : 1);
    batches.order = batches.order.first(std::ssize(batches.order) / rows * rows);
    const auto whole = count_step_work(workload.network, batches);
    for (const bool sharded : {false, true}) {
      if (sharded && replicas == 1) continue;
      const Setup setup{batches, replicas, sharded ? Placement::kSharded : Placement::kMirrored,
                        default_training(batches)};
      counts.push_back(
          {{"workload", name},
           {"grows", grows},
           {"replicas", replicas},
           {"sharded", sharded},
           {"chosen", replicas == 1 || sharded == choose_first_layer({}, batches).sharding_pays},
           {"work", sharded ? count_step_work(workload.network, batches, replicas) : whole},
           {"exchanged", bytes_of_batch(workload.network, setup, rows)}});
    }
  }
}

}  // namespace
}  // namespace sparsetrain::benchmark

int main(int argc, char** argv) {
  try {
    if (argc < 4) throw std::invalid_argument("give a folder, the most replicas, and workloads");
    nlohmann::json counts;
    for (int i = 3; i < argc; ++i) {
      const sparsetrain::benchmark::Workload workload(argv[1], argv[i]);
      for (const auto& [multiple, grows] : {std::pair(1, false), {16, false}, {1, true}})
        sparsetrain::benchmark::count_series(workload, argv[i], multiple, grows, std::stoi(argv[2]),
                                             counts);
    }
    fmt::print("{}\n", counts.dump(1));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "count_exchanges: %s\n", error.what());
    return 1;
  }
}
