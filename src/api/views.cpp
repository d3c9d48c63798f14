#include "sparsetrain/views.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "dataset/label_matching.hpp"
#include "dataset/load.hpp"
#include "io/label_files.hpp"
#include "io/tables/arrow_tables.hpp"
#include "sparse/reorder.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain {
namespace {

// What messages call them, in place of a file's name.
constexpr const char* kViewedFeatures = "the features";
constexpr const char* kViewedTable = "the table";
constexpr const char* kViewedLabels = "the labels";
constexpr const char* kViewedWeights = "the sample weights";

template <class... Spans>
Index length_of(const std::variant<Spans...>& numbers) {
  return std::visit([](auto span) { return std::ssize(span); }, numbers);
}

template <class T, class... Spans>
Array<T> converted(const std::variant<Spans...>& numbers, Range part) {
  Array<T> copy(part.size());
  std::visit(
      [&](auto span) {
        std::ranges::transform(span.subspan(part.begin, part.size()), copy.begin(),
                               [](auto number) { return static_cast<T>(number); });
      },
      numbers);
  return copy;
}

/// They need not start at 0, so that a view can be of some rows of a matrix.
Array<Index> checked_offsets(const char* name, const SparseView& view) {
  const Index rows = length_of(view.offsets) - 1;
  require_possible_shape(name, std::max<Index>(rows, 0), view.columns);
  Array<Index> offsets = converted<Index>(view.offsets, {0, rows + 1});
  if (const Index* drop = std::ranges::is_sorted_until(offsets); drop != offsets.end()) {
    refuse_file(name, "row {} ends before it starts. Give offsets that never fall.",
                drop - offsets.begin() - 1);
  }
  const Index indices = length_of(view.indices);
  if (offsets[0] < 0 || offsets[rows] > indices) {
    refuse_file(name, "the offsets run from {} to {}, but there are {} indices. Give them all.",
                offsets[0], offsets[rows], indices);
  }
  if (const Index values = length_of(view.values); values != 0 && values != indices) {
    refuse_file(name, "there are {} indices and {} values. Give a value for each index, or none.",
                indices, values);
  }
  return offsets;
}

template <class Integer>
void require_columns_in_range(const char* name, const SparseMatrix& matrix,
                              std::span<const Integer> indices) {
  using Unsigned = std::make_unsigned_t<Integer>;
  const auto is_outside = [columns = static_cast<Unsigned>(matrix.columns)](Integer index) {
    return static_cast<Unsigned>(index) >= columns;
  };
  // Counting, unlike stopping at the first, vectorises.
  if (std::ranges::count_if(indices, is_outside) == 0) return;
  const Index entry = std::ranges::find_if(indices, is_outside) - indices.begin();
  refuse_file(name, "row {} has index {}, but there are {} columns. Count them from 0.",
              std::ranges::upper_bound(matrix.offsets, entry) - matrix.offsets.begin() - 1,
              indices[entry], matrix.columns);
}

std::shared_ptr<const SparseMatrix> viewed_matrix(const char* name, const SparseView& view) {
  Array<Index> offsets = checked_offsets(name, view);
  const Index rows = offsets.size() - 1;
  const Range part{offsets[0], offsets[rows]};
  for (Index& offset : offsets) offset -= part.begin;
  const auto matrix =
      std::make_shared<SparseMatrix>(SparseMatrix{rows, view.columns, std::move(offsets)});
  const auto used = [&](auto span) { return span.subspan(part.begin, part.size()); };
  std::visit([&](auto span) { require_columns_in_range(name, *matrix, used(span)); }, view.indices);

  const bool all_ones = length_of(view.values) == 0;
  const auto* indices = std::get_if<std::span<const std::int32_t>>(&view.indices);
  const auto* values = std::get_if<std::span<const float>>(&view.values);
  if (indices != nullptr && values != nullptr && !all_ones) {
    matrix->indices = Array<std::int32_t>::borrowed(used(*indices));
    matrix->values = Array<float>::borrowed(used(*values));
    if (is_finished(*matrix)) return matrix;
  }
  require_memory(8 * static_cast<double>(part.size()), fmt::format("a copy of {}", name),
                 "Give sorted 32-bit indices and float32 values, which are not copied.");
  matrix->indices = converted<std::int32_t>(view.indices, part);
  matrix->values = all_ones ? Array<float>(part.size()) : converted<float>(view.values, part);
  if (all_ones) std::ranges::fill(matrix->values, 1.0F);
  finish_matrix(name, *matrix);
  return matrix;
}

template <class Number>
Labels numbered_labels(const char* name, std::span<const Number> numbers) {
  Labels labels{name, Array<long double>(std::ssize(numbers))};
  std::ranges::copy(numbers, labels.numbers.begin());
  require_no_infinity(labels);
  return labels;
}

Labels numbered_labels(const char* name, const RealSpan& numbers) {
  return std::visit([name](auto span) { return numbered_labels(name, span); }, numbers);
}

struct ViewedLabels {
  std::optional<Labels> operator()(std::monostate /*none*/) const { return std::nullopt; }

  template <class Number>
  std::optional<Labels> operator()(std::span<const Number> numbers) const {
    return numbered_labels(kViewedLabels, numbers);
  }

  std::optional<Labels> operator()(std::span<const std::string> names) const {
    return named_labels(kViewedLabels, std::ssize(names), [&](Index row) { return names[row]; });
  }

  std::optional<Labels> operator()(const SparseView& view) const {
    return without_lone_column({.file = kViewedLabels,
                                .matrix = viewed_matrix(kViewedLabels, view),
                                .saved_sparse = true});
  }

  std::optional<Labels> operator()(const DenseView& view) const {
    const Index count = length_of(view.values);
    if (view.columns < 1 || count % view.columns != 0) {
      refuse_file(kViewedLabels, "{} values do not fill rows of {} columns. Give whole rows.",
                  count, view.columns);
    }
    if (view.columns == 1) return numbered_labels(kViewedLabels, view.values);
    const Index rows = count / view.columns;
    require_possible_shape(kViewedLabels, rows, view.columns);
    const auto matrix = std::make_shared<SparseMatrix>(
        SparseMatrix{rows, view.columns, Array<Index>(rows + 1), Array<std::int32_t>(count),
                     converted<float>(view.values, {0, count})});
    for (Index row = 0; row < rows; ++row) {
      std::int32_t* const columns = &matrix->indices[row * view.columns];
      std::iota(columns, columns + view.columns, 0);
      matrix->offsets[row + 1] = (row + 1) * view.columns;
    }
    finish_matrix(kViewedLabels, *matrix);
    return Labels{.file = kViewedLabels, .matrix = matrix};
  }
};

/// Null if the model has none.
std::shared_ptr<const IdList> ids_of_columns(const char* name, const SparseMatrix& matrix,
                                             const std::shared_ptr<const IdList>& ids) {
  if (ids && ids->size() != matrix.columns) {
    refuse_file(name, "there are {} columns, but the model has {} ids. Give a column for each.",
                matrix.columns, ids->size());
  }
  return ids;
}

}  // namespace

Dataset view_dataset(const SparseView& features, const LabelView& labels,
                     const ViewOptions& options) {
  const std::shared_ptr<const SparseMatrix> matrix = viewed_matrix(kViewedFeatures, features);
  const auto data = std::make_shared<DatasetInfo>(
      DatasetInfo{kViewedFeatures, matrix->rows, matrix->columns, matrix->nonzeros()});
  data->columns_read = matrix->columns;
  data->is_for_model = options.model.has_value();
  data->allows_unknown = true;  // The caller has placed each column.
  data->encoding.source.is_already_hashed = options.already_hashed;
  std::optional<Labels> given = std::visit(ViewedLabels{}, labels);
  if (given) match_rows(*data, *given, "label");
  if (options.model) {
    const Encoding& encoding = encoding_of(*options.model);
    data->encoding.feature_ids = ids_of_columns(kViewedFeatures, *matrix, encoding.feature_ids);
    data->encoding.table = encoding.table;
    if (encoding.table) data->encoding.hashing = encoding.hashing;
    if (given && given->matrix && options.model->classes.empty()) {
      given->column_ids = ids_of_columns(kViewedLabels, *given->matrix, encoding.output_ids);
    }
  }
  std::shared_ptr<const RowValues> weights;
  if (length_of(options.sample_weights) > 0) {
    weights = matched_weights(*data, numbered_labels(kViewedWeights, options.sample_weights));
  }
  hold_in_memory(*data, matrix, std::move(given), std::move(weights));
  scan_labels(*data, options.task, kViewedWeights);
  return Dataset(data);
}

Dataset load_table(ArrowArrayStream* stream, const DataOptions& options) {
  const auto open = parsing::hold_stream(kViewedTable, stream);
  DataFiles files{PartFiles({}), PartFiles({}), PartFiles(options.sample_weights)};
  files.data.name = kViewedTable;
  return load_files(files, options,
                    parsing::TableParts{kViewedTable, 1,
                                        [&](Index, const parsing::TableHints&,
                                            const parsing::TableUse& use) { use(*open()); }});
}

SparseView features_of(const Dataset& data) {
  const RowSource& source = *data.contents().source;
  if (!source.windows_fingerprint().empty())
    refuse_file(data.contents().file,
                "it is streamed, so its features are not in memory. Raise its memory limit.");
  const SparseMatrix& matrix = *source.read(0, Need::kAll).features;
  return {matrix.columns, std::span<const Index>(matrix.offsets),
          std::span<const std::int32_t>(matrix.indices), std::span<const float>(matrix.values)};
}

Schema with_features_of(const Dataset& table, Schema outputs, std::span<const std::string> target) {
  Encoding encoding = table.contents().encoding;
  std::vector<std::string> names(target.size());
  std::ranges::transform(target, names.begin(), printable);
  if (!names.empty()) encoding.label_names = id_list_of(names);
  outputs.features = table.columns();
  outputs.encoding = std::make_shared<Encoding>(std::move(encoding));
  return outputs;
}

std::vector<std::int32_t> hashed_columns(const Schema& model, std::span<const std::string> ids) {
  const Encoding& encoding = encoding_of(model);
  if (encoding.table) refuse("this model encodes a table's rows by itself. Give it those.");
  if (encoding.hashing == Hashing::kNone)
    refuse("this model was not trained with --hash-features.");
  std::vector<std::int32_t> columns(ids.size());
  std::ranges::transform(ids, columns.begin(), [&](const std::string& id) {
    const std::int32_t column = column_of_id(encoding, model.features, id);
    if (column < 0) refuse("{} is no index that this model takes.", shown_name(id));
    return column;
  });
  return columns;
}

}  // namespace sparsetrain
