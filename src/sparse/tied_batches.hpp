#pragma once

#include <cstdint>
#include <vector>

#include "sparse/batches.hpp"

namespace sparsetrain {

/// What a tied model's batches are drawn by.
struct TiedDraws {
  /// About the most targets that a user has in one step. Those that are left out are made up for by
  /// the weights of the others.
  static constexpr float kMostTargets = 32;

  Index negatives = 0;        ///< or all items, if those are no more
  float hidden_share = 0;     ///< of a user's features, on average
  bool hides_targets = true;  ///< What is hidden are the targets, in place of the examples' own.
};

/// Lays users' batches out as TiedLayout says. A user's row is what is not hidden of it, at length
/// 1. A target weighs its value times its row's weight, over the fourth root of the row's count of
/// labels, so that a few long histories do not drown the rest.
class TiedBatches {
 public:
  /// The draws depend on `key` and the batch's number alone.
  TiedBatches(const Batches& users, const TiedDraws& draws, std::uint64_t key);
  TiedBatches(const TiedBatches&) = delete;
  TiedBatches& operator=(const TiedBatches&) = delete;

  const Batches& batches() const { return batches_; }

  /// About the layout of those batches, with no rows behind it, for estimates of memory.
  static Batches sizes_of(const Batches& users, Index negatives);

 private:
  void add_batch(const Batches& users, Index batch, const TiedDraws& draws, std::uint64_t key);
  void add_user(const Examples& examples, std::int32_t row, const TiedDraws& draws,
                std::uint64_t key);
  void add_met_negatives(std::span<const std::int32_t> items);
  void add_item(std::int32_t item);
  void end_row() { offsets_.push_back(std::ssize(indices_)); }
  void pad_batches();

  TiedLayout layout_;
  Index items_;

  // Of the batch under way.
  std::vector<std::int32_t> negatives_;
  std::vector<std::int32_t> targets_;
  std::vector<Entry> wanted_;

  std::vector<Index> offsets_{0};
  std::vector<std::int32_t> indices_;
  std::vector<float> values_;
  std::vector<Index> batch_starts_{0};  ///< in rows
  std::vector<Index> link_starts_{0};
  std::vector<Entry> links_;

  SparseMatrix features_;
  SparseMatrix no_targets_;
  Array<std::int32_t> order_;
  Batches batches_;
};

}  // namespace sparsetrain
