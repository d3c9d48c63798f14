#pragma once

#include <functional>

#include "dataset/encoded_data.hpp"
#include "sparsetrain/model.hpp"

namespace sparsetrain {

using OnBlock = std::function<void(const Predictions&)>;

/// Hands predictions to PredictOptions::on_block a block at a time or, with none, gathers them.
class PredictionBlocks {
 public:
  /// `all` has no values yet. `subject` is for messages. Throws an InputError if they cannot be
  /// held.
  PredictionBlocks(Predictions all, bool ranked, OnBlock on_block, std::string_view subject);

  /// Calls `fill(first, block)` for blocks of the next `rows` rows, where `first` counts from the
  /// first of those. A block comes with its place, and its values and items at 0.
  void add(Index rows, const std::function<void(Index first, Predictions& block)>& fill);

  Predictions finish() && { return std::move(all_); }

 private:
  Predictions all_;
  Predictions block_;
  bool ranked_;
  OnBlock on_block_;
  Index block_rows_;
};

/// For all rows of a data set, with their ids. `fill` is given rows that follow one another.
Predictions gather_blocks(const EncodedData& rows, Predictions all, bool ranked,
                          const OnBlock& on_block,
                          const std::function<void(const Rows&, Predictions&)>& fill);

}  // namespace sparsetrain
