#include "dataset/splits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "kernels/math/random_keys.hpp"
#include "sparse/entry_sets.hpp"
#include "sparse/remap.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

SparseMatrix draw_from_rows(const SparseMatrix& labels, double fraction, std::uint64_t key,
                            Index first_row) {
  Array<Index> offsets(labels.rows + 1);
  for (Index row = 0; row < labels.rows; ++row) {
    const Index length = labels.row(row).size();
    const double below_one =
        static_cast<double>(subkey(subkey(key, first_row + row), length) >> 11) * 0x1p-53;
    const auto wanted = static_cast<Index>(fraction * static_cast<double>(length) + below_one);
    offsets[row + 1] = offsets[row] + std::min(wanted, std::max<Index>(length - 1, 0));
  }
  SparseMatrix drawn = with_offsets(labels, std::move(offsets));
  for (Index row = 0; row < labels.rows; ++row) {
    const Range from = labels.row(row);
    const std::uint64_t row_key = subkey(key, first_row + row);
    Range to = drawn.row(row);
    // As in split_rows(), every subset is as likely.
    for (Index k = from.begin; to.size() > 0; ++k) {
      if (draw_below(row_key, k - from.begin, from.end - k) >= to.size()) continue;
      drawn.indices[to.begin] = labels.indices[k];
      drawn.values[to.begin++] = labels.values[k];
    }
  }
  return drawn;
}

template <class T>
std::shared_ptr<const T> shared(T value) {
  return std::make_shared<T>(std::move(value));
}

}  // namespace

Source split_rows(const RowSource& all, double fraction, bool at_random, std::uint64_t seed) {
  const Index rows = all.rows();
  const auto trained = static_cast<Index>(static_cast<double>(rows) * (1 - fraction));
  // Keeping a row with probability (still wanted) / (still to come) makes every subset as likely.
  const auto keeps = [=, key = stream_key(seed, Stream::kSplit)](Index row, Index kept_before) {
    return (at_random ? draw_below(key, row, rows - row) : 0) < trained - kept_before;
  };
  // Each chunk's rows, and how many rows before them are kept.
  std::vector<std::pair<Range, Index>> starts;
  Index row = 0;
  Index kept = 0;
  for (const RowSource::ChunkInfo& chunk : all.chunks()) {
    for (; row < chunk.place.begin; ++row) kept += keeps(row, kept) ? 1 : 0;
    starts.emplace_back(chunk.place, kept);
  }
  const auto split = [=](Index number, Chunk chunk) {
    const auto [place, kept_before] = starts[number];
    Array<std::int32_t> training(std::min(place.size(), trained - kept_before));
    Array<std::int32_t> validation(
        std::min(place.size(), rows - place.begin - (trained - kept_before)));
    Index count = 0;
    for (std::int32_t i = 0; i < place.size(); ++i) {
      (keeps(place.begin + i, kept_before + count) ? training[count++] : validation[i - count]) = i;
    }
    training.truncate(count);
    validation.truncate(place.size() - count);
    chunk.order = shared(std::move(validation));
    chunk.held_out = shared(chunk);
    chunk.order = shared(std::move(training));
    return chunk;
  };
  return all.map({.apply = split,
                  .choice_of_rows = fmt::format("{} {}", at_random ? "random" : "first", trained)});
}

Source split_histories(const RowSource& all, double fraction, std::uint64_t seed, bool normalizes) {
  const auto split = [=, chunks = all.chunks()](Index number, Chunk chunk) {
    const auto hidden = shared(draw_from_rows(
        *chunk.targets, fraction, stream_key(seed, Stream::kHistory), chunks[number].place.begin));
    const auto kept = shared(without(*chunk.targets, *hidden));
    std::shared_ptr<const SparseMatrix> seen = kept;
    if (chunk.features == chunk.targets) {
      chunk.features = kept;
    } else if (chunk.features->columns == kept->columns) {
      chunk.features = shared(without(*chunk.features, *hidden));
      seen = shared(either_of(*chunk.features, *kept));
    }
    if (chunk.seen && chunk.seen->columns == kept->columns)
      seen = shared(either_of(*seen, without(*chunk.seen, *hidden)));
    chunk.targets = kept;
    if (normalizes) chunk.row_scales = row_values(unit_scales(*chunk.features));

    Array<std::int32_t> asked = all_rows(kept->rows);
    const auto unasked = std::ranges::remove_if(
        asked, [&](std::int32_t row) { return hidden->row(row).size() == 0; });
    asked.truncate(asked.size() - std::ssize(unasked));
    Chunk validation = chunk;
    validation.targets = hidden;
    validation.order = shared(std::move(asked));
    validation.seen = seen;
    chunk.held_out = shared(std::move(validation));
    return chunk;
  };
  return all.map(
      {.apply = split, .needs = Need::kAll, .choice_of_rows = fmt::format("history {}", fraction)});
}

}  // namespace sparsetrain
