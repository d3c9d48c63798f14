// Prints, as JSON for gpu_model.py, the work of a step and the bytes that the engine's replicas
// exchange in it. Usage: count_exchanges FOLDER MOST_REPLICAS WORKLOAD...

#include <fmt/core.h>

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
  DataParallelEngine engine(std::move(devices), network, default_training(setup.batches),
                            InitialWeights(0), setup.placement);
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

void count_workload(const char* folder, const char* name, int most_replicas,
                    nlohmann::json& counts) {
  const Workload workload(folder, name);
  for (const Index multiple : {1, 16}) {
    Batches batches = workload.batches();
    batches.batch_size *= multiple;
    const Index full_batches = std::ssize(batches.order) / batches.batch_size;
    batches.order = batches.order.first(full_batches * batches.batch_size);
    const auto whole = count_step_work(workload.network, batches);
    for (int replicas = 1; replicas <= most_replicas; replicas *= 2) {
      for (const bool sharded : {false, true}) {
        if (sharded && replicas == 1) continue;
        const Setup setup{batches, replicas, sharded ? Placement::kSharded : Placement::kMirrored};
        counts.push_back(
            {{"workload", name},
             {"replicas", replicas},
             {"sharded", sharded},
             {"chosen", replicas == 1 || sharded == choose_first_layer({}, batches).sharding_pays},
             {"batch_nonzeros", whole.at("nonzeros")},
             {"work", sharded ? count_step_work(workload.network, batches, replicas) : whole},
             {"exchanged", exchanged_bytes(workload.network, setup)}});
      }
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
      sparsetrain::benchmark::count_workload(argv[1], argv[i], std::stoi(argv[2]), counts);
    }
    fmt::print("{}\n", counts.dump(1));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "count_exchanges: %s\n", error.what());
    return 1;
  }
}
