#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "model/network.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain::benchmark {

/// What workloads.py saved under a name.
struct Workload {
  Workload(const std::filesystem::path& folder, const std::string& name);

  /// All rows, shuffled.
  Batches batches() const { return {{&features, targets.get()}, order, batch_size}; }

  SparseMatrix features;
  std::shared_ptr<const SparseMatrix> targets;
  Array<std::int32_t> order;
  Network network;
  Index batch_size = 0;
};

}  // namespace sparsetrain::benchmark
