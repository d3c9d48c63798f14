#pragma once

#include "backend/backend.hpp"
#include "base/thread_pool.hpp"
#include "kernels/math/row_sums.hpp"

namespace sparsetrain::cpu {

/// Answers a scoring pass's Query, a batch at a time.
class RowScorer {
 public:
  explicit RowScorer(ThreadPool& pool) : pool_(pool) {}

  /// The network and the pass outlive the pass's steps.
  void begin_pass(const NetworkView& network, const Pass& pass);
  void answer(Index batch);
  void end_pass();

 private:
  const Query& query() const { return *pass_->query; }
  std::span<const float> outputs_of(Index i) const;
  void rank(Index i, std::int32_t row);
  void count_half_wins(Index rows);

  ThreadPool& pool_;
  const Pass* pass_ = nullptr;
  const Layer* last_ = nullptr;
  bool is_softmax_ = false;
  std::vector<Entry> best_;
  std::vector<RowSums> sums_;
  std::vector<float> target_logits_;
  std::vector<std::uint64_t> half_wins_;
};

}  // namespace sparsetrain::cpu
