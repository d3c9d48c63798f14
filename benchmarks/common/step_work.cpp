#include "benchmarks/common/step_work.hpp"

#include <algorithm>
#include <vector>

#include "engine/first_layer.hpp"

namespace sparsetrain::benchmark {

TrainConfig default_training(const Batches& batches) {
  return {.optimizer = {.first_layer = choose_first_layer({}, batches).path}};
}

std::map<std::string, double> count_step_work(const Network& network, const Batches& batches,
                                              int owners) {
  Index nonzeros = 0;
  Index columns = 0;
  std::vector<Index> last_batch(network.features, -1);
  for (Index batch = 0; batch < batches.count(); ++batch) {
    std::vector<Index> owned_nonzeros(owners);
    std::vector<Index> owned_columns(owners);
    const std::span<const std::int32_t> rows = batches.rows(batch);
    for (Index i = 0; i < std::ssize(rows); ++i) {
      visit_row(*batches.examples.features, rows, i, [&](std::int32_t id, float) {
        ++owned_nonzeros[id % owners];
        if (std::exchange(last_batch[id], batch) != batch) ++owned_columns[id % owners];
      });
    }
    nonzeros += std::ranges::max(owned_nonzeros);
    columns += std::ranges::max(owned_columns);
  }

  Index dense_weights = 0;
  for (int layer = 1; layer < network.layers(); ++layer) {
    dense_weights += network.inputs(layer) * network.width(layer);
  }
  const auto mean = [&](Index total) {
    return static_cast<double>(total) / static_cast<double>(batches.count());
  };
  return {{"rows", mean(std::ssize(batches.order))},
          {"nonzeros", mean(nonzeros)},
          {"columns", mean(columns)},
          {"features", network.features},
          {"table_width", network.width(0)},
          {"touched_rows_only", default_training(batches).has_idle_rows()},
          {"dense_layers", network.layers() - 1},
          {"units", network.units()},
          {"dense_parameters", dense_weights + network.units()},
          // Three products, of two operations a weight.
          {"dense_flops", mean(6 * std::ssize(batches.order) * dense_weights)}};
}

}  // namespace sparsetrain::benchmark
