#include "dataset/history_splits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dataset/log_events.hpp"
#include "dataset/splits.hpp"
#include "kernels/math/random_keys.hpp"
#include "sparse/entry_sets.hpp"
#include "sparse/reorder.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

/// An id such as 17 has the key of row or column 17 of a matrix.
std::uint64_t stable_key(const IdList* ids, Index place) {
  if (ids == nullptr) return subkey(0, place);
  const std::optional<std::uint64_t> number = whole_number_of((*ids)[place]);
  return number ? subkey(0, *number) : hash_of(std::as_bytes(std::span((*ids)[place])));
}

bool is_within(std::uint64_t key, double share) {
  return static_cast<double>(key >> 11) * 0x1p-53 < share;
}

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

SparseMatrix hashed_from_rows(const Chunk& chunk, const HistorySplit& split, const IdList* users,
                              const IdList* items, Index first_row) {
  const SparseMatrix& labels = *chunk.targets;
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> columns;
  std::vector<float> values;
  for (const std::int32_t row : *chunk.order) {
    const std::uint64_t user = stable_key(users, first_row + row);
    if (!is_within(user, split.users)) continue;
    for (Index k = labels.offsets[row]; k < labels.offsets[row + 1]; ++k) {
      if (!is_within(subkey(user, stable_key(items, labels.indices[k])), split.fraction)) continue;
      rows.push_back(row);
      columns.push_back(labels.indices[k]);
      values.push_back(labels.values[k]);
    }
  }
  return group_by_row(labels.rows, labels.columns, rows, columns, values);
}

/// A user with nothing to find, or nothing to go by, is not asked.
std::shared_ptr<const Array<std::int32_t>> users_to_ask(
    const SparseMatrix& wanted, const SparseMatrix& known,
    const std::function<bool(Index)>& is_sampled) {
  Array<std::int32_t> asked = all_rows(wanted.rows);
  const auto unasked = std::ranges::remove_if(asked, [&](std::int32_t row) {
    return wanted.row(row).size() == 0 || known.row(row).size() == 0 || !is_sampled(row);
  });
  asked.truncate(asked.size() - std::ssize(unasked));
  return shared(std::move(asked));
}

/// The same log with other events, as the model takes it.
Chunk encoded_histories(const EncodedData& data, Histories histories) {
  DatasetInfo info = data.info();
  Chunk chunk = info.source->read(0, Need::kAll);
  Labels labels{.file = chunk.labels->file, .saved_sparse = true};
  labels.matrix = chunk.features = shared(std::move(histories.matrix));
  labels.column_ids = chunk.labels->column_ids;
  labels.row_ids = chunk.labels->row_ids;
  labels.source = chunk.labels->source;
  chunk.labels = shared(std::move(labels));
  info.source = memory_source(chunk);
  if (info.passed) info.passed = shared(std::move(histories.passed));
  info.recency = histories.recency.empty() ? nullptr : row_values(std::move(histories.recency));
  return EncodedData(Dataset(shared(std::move(info))), data.model(), true)
      .rows()
      ->read(0, Need::kAll);
}

}  // namespace

Source split_histories(const RowSource& rows, const EncodedData& data, const HistorySplit& split) {
  const auto apply = [split, chunks = rows.chunks(), users = data.info().row_ids,
                      items = encoding_of(data.model().schema).output_ids,
                      normalizes = data.model().normalize_rows](Index number, Chunk chunk) {
    const Index first_row = chunks[number].place.begin;
    const auto hidden =
        shared(split.seed ? draw_from_rows(*chunk.targets, split.fraction,
                                           stream_key(*split.seed, Stream::kHistory), first_row)
                          : hashed_from_rows(chunk, split, users.get(), items.get(), first_row));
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

    Chunk validation = chunk;
    validation.targets = hidden;
    validation.order = users_to_ask(*hidden, *chunk.features, [](Index) { return true; });
    validation.seen = seen;
    validation.dropped_labels = {};
    chunk.held_out = shared(std::move(validation));
    return chunk;
  };
  return rows.map({.apply = apply,
                   .needs = Need::kAll,
                   .choice_of_rows =
                       split.seed ? fmt::format("history {}", split.fraction)
                                  : fmt::format("history {} of {}", split.fraction, split.users)});
}

Source split_events(const EncodedData& data, const HistorySplit& split, bool repeats) {
  const DatasetInfo& log = data.info();
  std::vector<double> times(log.events->size());
  std::ranges::transform(*log.events, times.begin(), &Event::time);
  const std::optional<double> cut = time_to_cut_at(std::move(times), split.fraction);
  if (!cut) return nullptr;

  LogEncoding encoding = log.encoding.log;
  const auto between = [&](double from, double until) {
    return encoded_histories(
        data, histories_of(log.file, *log.events, log.rows, log.columns, encoding, from, until));
  };
  Chunk earlier = between(-HUGE_VAL, *cut);
  encoding.half_life = 0;
  Chunk validation = earlier;
  validation.targets = between(*cut, HUGE_VAL).targets;
  if (!repeats)
    validation.targets = shared(without(*validation.targets, *earlier.rows().seen_items()));

  // Many users may have left by then, so the sample is as large as it would be of them all.
  const auto active =
      users_to_ask(*validation.targets, *earlier.features, [](Index) { return true; });
  const double share = split.users * static_cast<double>(log.rows) /
                       static_cast<double>(std::max<Index>(active->size(), 1));
  validation.order = users_to_ask(*validation.targets, *earlier.features, [&](Index row) {
    return is_within(stable_key(log.row_ids.get(), row), share);
  });
  validation.weights = nullptr;
  earlier.held_out = shared(std::move(validation));
  return memory_source(std::move(earlier));
}

}  // namespace sparsetrain
