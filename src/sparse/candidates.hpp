#pragma once

#include <cstdint>

#include "sparse/batches.hpp"

namespace sparsetrain {

/// Chooses the outputs that each batch is trained on under sampled softmax: the labels of all its
/// rows, and `draws` uniform draws from all outputs, or all outputs if those are no more. Each
/// logit is lowered by the log of its output's chance of being chosen, so that the softmax over the
/// candidates learns the logits of the softmax over all.
class Candidates {
 public:
  /// The draws depend on `key` and the batch's number alone.
  Candidates(const Batches& batches, Index draws, std::uint64_t key);
  Candidates(const Candidates&) = delete;
  Candidates& operator=(const Candidates&) = delete;

  /// The same batches, with their candidates.
  const Batches& batches() const { return batches_; }

 private:
  SparseMatrix targets_;
  Array<Entry> candidates_;
  Batches batches_;
};

}  // namespace sparsetrain
