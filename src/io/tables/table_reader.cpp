#include "io/tables/table_reader.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "io/formats/coordinates.hpp"
#include "io/formats/numbers.hpp"
#include "io/formats/text_column.hpp"
#include "io/no_rows.hpp"
#include "io/tables/column_profile.hpp"

namespace sparsetrain::parsing {

/// One thread's batch, and what it has noticed in all of its batches.
struct alignas(128) TableReader::EncodedRows {
  struct Entry {
    std::int32_t row;
    std::int32_t feature;
    float value;
  };

  Entry* room_for(Index more) {
    if (count + more > std::ssize(by_column)) by_column.resize(2 * (count + more));
    return by_column.data() + count;
  }

  /// Appends the entries of `by_column`, in the order of their rows.
  void gather(Range rows) {
    std::array<Index, kTileRows + 1> places{std::ssize(indices)};
    const std::span entries(by_column.data(), std::exchange(count, 0));
    for (const Entry& entry : entries) ++places[entry.row + 1];
    std::partial_sum(places.begin(), places.end(), places.begin());
    ends.insert(ends.end(), places.begin() + 1, places.begin() + 1 + rows.size());
    indices.resize(places.back());
    values.resize(places.back());
    for (const auto& [row, feature, value] : entries) {
      const Index place = places[row]++;
      indices[place] = feature;
      values[place] = value;
    }
  }

  static constexpr Index kTileRows = 256;
  std::vector<Entry> by_column;  ///< of a tile, from whose start their rows count
  Index count = 0;
  std::vector<Index> ends;
  std::vector<std::int32_t> indices;
  std::vector<float> values;
  std::vector<float> numbers;  ///< [rows] several targets and any weight

  std::vector<DecimalMarks> marks;
  std::vector<Counts> counts;
};

/// Gathers batches.
class TableReader::Piece {
 public:
  Piece(const TablePlan& plan, const TableLayout& layout)
      : plan_(plan),
        layout_(layout),
        offsets_(layout.file),
        indices_(layout.file),
        values_(layout.file),
        target_(layout.file),
        targets_(layout.file),
        weights_(layout.file) {
    offsets_.push_back(0);
    target_.record_noun = layout.record_noun;
  }

  Index rows() const { return offsets_.size() - 1; }
  Index bytes() const { return 8 * indices_.size() + 40 * rows(); }

  void append(const Cells& cells, const EncodedRows& encoded) {
    const Index targets = std::ssize(plan_.targets);
    const float* number = encoded.numbers.data();
    append_keys(cells);
    for (Index row = 0; row < cells.rows(); ++row) {
      if (targets == 1) target_.add(cells.columns[plan_.inputs.size()][row], cells.lines[row]);
      for (Index k = 0; targets > 1 && k < targets; ++k) targets_.add(rows(), k, *number++);
      if (!plan_.weight.empty()) weights_.push_back(*number++);
      offsets_.push_back(indices_.size() + encoded.ends[row]);
    }
    indices_.append(encoded.indices);
    values_.append(encoded.values);
  }

  FileContents finish(bool wants_lists) {
    const Index count = rows();
    require_possible_shape(layout_.file, count, plan_.features);
    FileContents contents{
        layout_.format, {count, plan_.features, offsets_.take(), indices_.take(), values_.take()}};
    finish_matrix(layout_.file, contents.matrix);
    if (plan_.targets.size() == 1) {
      contents.labels = single_labels(
          target_, {.decimal_commas = layout_.delimiter != ',', .allows_lists = wants_lists});
    } else if (!plan_.targets.empty()) {
      contents.labels = {.file = layout_.file,
                         .matrix = std::make_shared<SparseMatrix>(
                             targets_.finish(count, std::ssize(plan_.targets)))};
      contents.labels->source.headings = id_list_of(plan_.targets);
    }
    if (!plan_.weight.empty()) contents.weights = {layout_.file, weights_.take()};
    contents.groups = std::move(groups_);
    contents.times = std::move(times_);
    return contents;
  }

 private:
  void append_keys(const Cells& cells) {
    std::size_t column =
        plan_.inputs.size() + plan_.targets.size() + (plan_.weight.empty() ? 0 : 1);
    for (Index row = 0; !plan_.group.empty() && row < cells.rows(); ++row) {
      const std::string_view cell = cells.columns[column][row];
      groups_.push_back(means_missing(cell) ? kNoGroup : key_of(0, category_in(cell)));
    }
    column += plan_.group.empty() ? 0 : 1;
    for (Index row = 0; !plan_.time.empty() && row < cells.rows(); ++row) {
      const std::string_view cell = cells.columns[column][row];
      std::optional<double> time = means_missing(cell) ? NAN : number_in(cell);
      if (!time) time = time_in(cell);
      if (!time) {
        layout_.refuse_at(
            cells.lines[row],
            "the --time column {} has {}. Write a number, or a date such as 2024-12-31 23:59.",
            shown_name(plan_.time), shown_name(cell));
      }
      times_.push_back(*time);
    }
  }

  const TablePlan& plan_;
  const TableLayout& layout_;
  GrowingArray<Index> offsets_;
  GrowingArray<std::int32_t> indices_;
  GrowingArray<float> values_;
  TextColumn target_;
  Coordinates targets_;
  GrowingArray<long double> weights_;
  std::vector<std::uint64_t> groups_;
  std::vector<double> times_;
};

TableReader::TableReader(TableParts parts, const DataOptions& options)
    : parts_(std::move(parts)),
      plan_(parts_, options),
      encoder_(plan_.encoding.table, plan_.encoding.feature_ids.get(), plan_.features),
      is_for_model_(options.model.has_value()),
      wants_lists_(wants_multilabel(options)),
      ids_(plan_.id.empty() ? nullptr
                            : std::make_shared<StoredIds>(parts_.name, options.memory_limit > 0)),
      counts_(plan_.inputs.size()) {
  encode_small_counts();
}

void TableReader::encode_small_counts() {
  constexpr std::size_t kMostToKeep = 256;  // Beyond them, these would not stay in cache.
  const std::vector<TableColumn>& columns = encoder_.table().columns;
  small_counts_.resize(columns.size());
  for (std::size_t i = 0; i < std::min(columns.size(), kMostToKeep); ++i) {
    for (int count = 0; columns[i].kind == ColumnKind::kNumber && count < kSmallCounts; ++count) {
      CountEntries& known = small_counts_[i].emplace_back();
      encoder_.encode(static_cast<Index>(i), std::to_string(count),
                      [&](std::int32_t feature, float value) {
                        known.entries.at(known.size++) = {feature, value};
                      });
    }
  }
}

void TableReader::encode_categories(Index column, const Cells& cells, Range some,
                                    EncodedRows& rows) const {
  std::array<std::optional<std::uint64_t>, EncodedRows::kTileRows> keys;
  for (Index i = 0; i < some.size(); ++i)
    keys[i] = encoder_.category_key(column, cells.columns[column][some.begin + i]);
  EncodedRows::Entry* const first = rows.room_for(some.size());
  EncodedRows::Entry* next = first;
  Counts counts = rows.counts[column];
  for (std::int32_t i = 0; i < some.size(); ++i) {
    counts.add(encoder_.encode_key(column, keys[i], [&](std::int32_t feature, float value) {
      *next++ = {i, feature, value};
    }));
  }
  rows.counts[column] = counts;
  rows.count += next - first;
}

// A column at a time, so that its knots and values stay in cache and its branches are predicted.
Index TableReader::encode_column(Index column, const Cells& cells, Range some,
                                 EncodedRows& rows) const {
  const ColumnKind kind = encoder_.table().columns[column].kind;
  if (kind == ColumnKind::kCategory) {
    encode_categories(column, cells, some, rows);
    return some.end;
  }
  const std::span<const std::string_view> texts = cells.columns[column];
  const std::span<const CountEntries> small_counts = small_counts_[column];
  Counts& counts = rows.counts[column];
  for (Index row = some.begin; row < some.end; ++row) {
    const auto tile_row = static_cast<std::int32_t>(row - some.begin);
    std::string_view cell = texts[row];
    if (const int count =
            small_counts.empty() || cell.empty() ? kSmallCounts : small_count_in(cell);
        count < kSmallCounts) {
      EncodedRows::Entry* next = rows.room_for(std::tuple_size_v<decltype(CountEntries::entries)>);
      for (const auto& [feature, value] : small_counts[count].entries)
        *next++ = {tile_row, feature, value};
      rows.count += small_counts[count].size;
      ++counts.known;
      continue;
    }
    if (kind == ColumnKind::kNumber) cell = rows.marks[column].normalized(cells.lines[row], cell);
    const CellEncoder::Outcome outcome =
        encoder_.encode(column, cell, [&](std::int32_t feature, float value) {
          *rows.room_for(1) = {tile_row, feature, value};
          ++rows.count;
        });
    if (outcome == CellEncoder::Outcome::kUnreadable) return row;
    counts.add(outcome);
  }
  return some.end;
}

void TableReader::encode(const TableLayout& layout, const Cells& cells, EncodedRows& rows) const {
  const std::vector<TableColumn>& columns = encoder_.table().columns;
  const Index inputs = std::ssize(columns);
  const Index end_of_targets = inputs + std::ssize(plan_.targets);
  const Range numbers{plan_.targets.size() == 1 ? end_of_targets : inputs,
                      end_of_targets + (plan_.weight.empty() ? 0 : 1)};
  rows.ends.clear();
  rows.indices.clear();
  rows.values.clear();
  rows.numbers.clear();
  Index sound_rows = cells.rows();
  std::string complaint;
  for (Index first = 0; first < sound_rows; first += EncodedRows::kTileRows) {
    Range tile{first, std::min(first + EncodedRows::kTileRows, sound_rows)};
    for (Index i = 0; i < inputs; ++i) {
      const Index end = encode_column(i, cells, tile, rows);
      if (end == tile.end) continue;
      sound_rows = tile.end = end;
      complaint = encoder_.complaint(i, cells.columns[i][end]);
    }
    rows.gather(tile);
  }
  for (Index row = 0; row < cells.rows(); ++row) {
    const Index line = cells.lines[row];
    if (row == sound_rows)
      layout.refuse_at(line, "{}. Correct the cell, or leave it empty.", complaint);
    for (Index i = numbers.begin; i < numbers.end; ++i) {
      rows.numbers.push_back(
          layout.number_at(line, i < end_of_targets ? plan_.targets[i - inputs] : plan_.weight,
                           cells.columns[i][row], rows.marks[i]));
    }
  }
}

FileContents TableReader::read(Index part, const Pieces<FileContents>& pieces) {
  FileContents contents;
  TableHints hints = plan_.hints;
  hints.piece_bytes = pieces.bytes;
  parts_.open(part, hints, [&](TableSource& source) { contents = read(source, pieces); });
  return contents;
}

FileContents TableReader::read(TableSource& source, const Pieces<FileContents>& pieces) {
  const TableLayout& layout = source.layout();
  const std::vector<Index> columns = plan_.columns_in(layout);
  std::vector<EncodedRows> encoded(source.threads(),
                                   {.marks = std::vector<DecimalMarks>(columns.size()),
                                    .counts = std::vector<Counts>(counts_.size())});
  auto piece = std::make_unique<Piece>(plan_, layout);
  const auto merge = [&](const Cells& cells, Index thread, Index) {
    if (cells.rows() == 0) return;
    if (pieces.bytes > 0 && piece->rows() > 0 &&
        piece->bytes() + 8 * std::ssize(encoded[thread].indices) > pieces.bytes) {
      pieces.take(
          std::exchange(piece, std::make_unique<Piece>(plan_, layout))->finish(wants_lists_));
    }
    piece->append(cells, encoded[thread]);
    if (ids_) ids_->append(cells.columns.back());
  };
  empty_records_ += source.read(
      {columns, [&](const Cells& cells, Index thread) { encode(layout, cells, encoded[thread]); },
       merge});
  for (std::size_t i = 0; i < columns.size(); ++i) {
    DecimalMarks marks;
    for (const EncodedRows& rows : encoded) {
      marks.merge(rows.marks[i]);
      if (i >= counts_.size()) continue;
      counts_[i].known += rows.counts[i].known;
      counts_[i].unknown += rows.counts[i].unknown;
    }
    marks.require_certain(
        fmt::format("{}, column {}", layout.file, shown_name(layout.names[columns[i]])));
  }
  if (piece->rows() == 0) refuse_no_rows(layout.file, "it has no rows. Save it again.");
  return piece->finish(wants_lists_);
}

void TableReader::describe(std::vector<std::string>& notes,
                           std::vector<std::string>& warnings) const {
  constexpr Index kFewestToJudge = 10;
  notes.insert(notes.end(), plan_.notes.begin(), plan_.notes.end());
  warnings.insert(warnings.end(), plan_.warnings.begin(), plan_.warnings.end());
  if (empty_records_ > 0) {
    (is_for_model_ && !ids_ ? warnings : notes)
        .push_back(fmt::format("Skipped {} of {} with nothing but delimiters.",
                               with_count(empty_records_, "line"), parts_.name));
  }
  for (std::size_t i = 0; is_for_model_ && i < counts_.size(); ++i) {
    const auto [known, unknown] = counts_[i];
    if (!encoder_.table().columns[i].repeats || unknown < std::max(9 * known, kFewestToJudge))
      continue;
    warnings.push_back(
        fmt::format("The model does not know {} of the {} values in column {} of {}. Check that "
                    "they are written as in the training data.",
                    fmt::group_digits(unknown), fmt::group_digits(known + unknown),
                    shown_name(plan_.inputs[i]), parts_.name));
  }
}

}  // namespace sparsetrain::parsing
