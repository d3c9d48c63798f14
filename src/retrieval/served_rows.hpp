#pragma once

#include <functional>
#include <vector>

#include "base/thread_pool.hpp"
#include "dataset/encoded_data.hpp"
#include "serve/scorer.hpp"

namespace sparsetrain {

/// A data set as a Scorer takes it, which is in the user's own units. Throws an InputError.
EncodedData encoded_for(const serve::Scorer& model, const Dataset& data);

/// One thread's means of calling a Scorer.
struct ServingWorker {
  serve::Scratch scratch;
  std::vector<Entry> entries;
  std::vector<std::int32_t> excluded;
  std::vector<Scored> best;

  /// Valid until the next call.
  serve::AnyRow row_of(const SparseMatrix& features, std::int32_t row);
};

/// Shares rows out over threads.
class ServingPool {
 public:
  explicit ServingPool(int threads);  ///< 0 for all cores

  int threads() const { return pool_.threads(); }
  void for_each(Index rows, const std::function<void(Index row, ServingWorker&)>& work);

 private:
  ThreadPool pool_;
  std::vector<ServingWorker> workers_;
};

}  // namespace sparsetrain
