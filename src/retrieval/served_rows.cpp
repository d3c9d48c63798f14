#include "retrieval/served_rows.hpp"

#include <atomic>

#include "base/machine.hpp"

namespace sparsetrain {

EncodedData encoded_for(const serve::Scorer& model, const Dataset& data) {
  Network network = model.network();
  network.encoding.feature_units = {};
  EncodedData rows(data, network.input(), false);
  rows.require_mostly_known();
  return rows;
}

serve::AnyRow ServingWorker::row_of(const SparseMatrix& features, std::int32_t row) {
  entries.clear();
  for (Index k = features.offsets[row]; k < features.offsets[row + 1]; ++k)
    entries.push_back({features.indices[k], features.values[k]});
  return {{}, {}, entries};
}

ServingPool::ServingPool(int threads)
    : pool_(threads > 0 ? std::min(threads, usable_cores()) : usable_cores()),
      workers_(pool_.threads()) {}

void ServingPool::for_each(Index rows, const std::function<void(Index row, ServingWorker&)>& work) {
  std::atomic<Index> next = 0;
  pool_.run_fallible(std::min<Index>(rows, threads()), [&](Index worker) {
    for (Index row = next++; row < rows; row = next++) work(row, workers_[worker]);
  });
}

}  // namespace sparsetrain
