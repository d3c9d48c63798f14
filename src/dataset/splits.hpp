#pragma once

#include <cstdint>

#include "dataset/row_source.hpp"
#include "io/row_keys.hpp"

// Each returns the side to train on, whose held_out() is the side to validate on.

namespace sparsetrain {

/// Keeps floor(rows * (1 - fraction)) rows for training: the first ones, or random ones.
Source split_rows(const RowSource& all, double fraction, bool at_random, std::uint64_t seed);

// The next three return null where the rows cannot be split so.

/// Keeps as many rows as split_rows(), and of each class its share. No class is held out whole, and
/// each is validated on where there is room.
Source split_classes(const RowSource& all, Index classes, double fraction, std::uint64_t seed);

/// Holds out random groups whole, as near to `fraction` of the rows as they allow.
Source split_groups(const RowSource& all, double fraction, std::uint64_t seed);

/// Holds out the latest rows, as near to `fraction` as it can without parting equal times.
Source split_times(const RowSource& all, std::shared_ptr<const RowKeys> keys, double fraction);

/// Keeps all rows, and holds out `fraction` of each one's labels, rounded up or down at random, but
/// never all. They are hidden from features that have the labels' columns too, and with
/// `normalizes` what is left of those is scaled to length 1. Validation does not rank what training
/// shows of a row.
Source split_histories(const RowSource& all, double fraction, std::uint64_t seed, bool normalizes);

}  // namespace sparsetrain
