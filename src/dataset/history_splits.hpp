#pragma once

#include <cstdint>

#include "dataset/encoded_data.hpp"

// Splits that validate on a part of some users' items. Each returns the side to train on, whose
// held_out() is the side to validate on, and leaves out of that the items that training shows.

namespace sparsetrain {

struct HistorySplit {
  double fraction = 0;  ///< of a user's items, or of a log's events
  double users = 1;     ///< the share of them to validate on

  /// If set, it draws from every row by this seed, as the checkpoints of version 1 did.
  std::optional<std::uint64_t> seed{};
};

/// Keeps all of `rows`, which are some of `data`'s. Whether an item is held out depends on its id
/// and its user's alone or, where they have none, on their numbers. It is hidden from features that
/// have the labels' columns too.
Source split_histories(const RowSource& rows, const EncodedData& data, const HistorySplit& split);

/// For a log that is its own labels: trains on the events before some time, and validates on those
/// that follow. With `repeats`, those include pairs that came before too. Null if all times are
/// equal.
Source split_events(const EncodedData& data, const HistorySplit& split, bool repeats);

}  // namespace sparsetrain
