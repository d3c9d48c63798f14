#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "sparsetrain/dataset.hpp"

// Data sets over the caller's memory, which is never changed.

struct ArrowArrayStream;  // of Arrow's C stream interface

namespace sparsetrain {

using IndexSpan = std::variant<std::span<const std::int32_t>, std::span<const std::int64_t>>;
using RealSpan = std::variant<std::span<const float>, std::span<const double>>;

/// Compressed sparse rows. A row's indices may come in any order, and repeats are summed.
struct SparseView {
  Index columns = 0;
  IndexSpan offsets{};  ///< [rows + 1] where each row starts among the indices and values
  IndexSpan indices{};
  RealSpan values{};  ///< If empty, all are 1.
};

/// [rows, columns], row by row.
struct DenseView {
  Index columns = 0;
  RealSpan values{};
};

/// None; a class or an amount for each row; or a row of labels, probabilities or amounts for each.
using LabelView =
    std::variant<std::monostate, std::span<const std::int32_t>, std::span<const std::int64_t>,
                 std::span<const float>, std::span<const double>, std::span<const std::string>,
                 DenseView, SparseView>;

struct ViewOptions {
  std::optional<Task> task{};  ///< Inferred from the labels if empty.
  RealSpan sample_weights{};   ///< one for each row, or none

  /// For a model of a table, or one that knows its features or outputs by id: the columns are its
  /// own.
  std::optional<Schema> model{};
  bool already_hashed = false;  ///< as DataOptions::already_hashed
};

/// The indices and values of a SparseView are not copied if they are 32-bit, each row's indices
/// ascend strictly and no value is 0. So they must outlive the data set, unchanged. Throws an
/// InputError.
Dataset view_dataset(const SparseView& features, const LabelView& labels = {},
                     const ViewOptions& options = {});

/// A table in memory, read as a file of it would be. It takes the stream over, and keeps nothing of
/// it. Throws an InputError.
Dataset load_table(ArrowArrayStream* stream, const DataOptions& options);

/// A data set's features, which last as long as it does. Throws an InputError if it is streamed.
SparseView features_of(const Dataset& data);

/// `outputs`, with the features and the encoding of a table that was loaded without its target.
/// `target` names the columns that `evaluate` should look for.
Schema with_features_of(const Dataset& table, Schema outputs,
                        std::span<const std::string> target = {});

/// The feature to which a model that hashes sends each id. A LIBSVM index or a column number is
/// given by its digits. Throws an InputError if the model does not hash.
std::vector<std::int32_t> hashed_columns(const Schema& model, std::span<const std::string> ids);

}  // namespace sparsetrain
