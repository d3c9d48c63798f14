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

/// The first of the times that it would hold out.
std::optional<double> time_to_cut_at(std::vector<double> times, double fraction);

}  // namespace sparsetrain
