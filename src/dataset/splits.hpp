#pragma once

#include <cstdint>

#include "dataset/row_source.hpp"

// Each returns the side to train on, whose held_out() is the side to validate on.

namespace sparsetrain {

/// Keeps floor(rows * (1 - fraction)) rows for training: the first ones, or random ones.
Source split_rows(const RowSource& all, double fraction, bool at_random, std::uint64_t seed);

/// Keeps all rows, and holds out `fraction` of each one's labels, rounded up or down at random, but
/// never all. They are hidden from features that have the labels' columns too, and with
/// `normalizes` what is left of those is scaled to length 1. Validation does not rank what training
/// shows of a row.
Source split_histories(const RowSource& all, double fraction, std::uint64_t seed, bool normalizes);

}  // namespace sparsetrain
