#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sparsetrain/dataset.hpp"
#include "sparsetrain/options.hpp"

// What the commands inspect and convert do. Both throw an InputError for a file that they cannot
// use.

namespace sparsetrain {

struct LabelSummary {
  Task task = Task::kMulticlass;  ///< that training would take
  Index outputs = 0;
  Index unlabelled_rows = 0;

  /// Each class or label that occurs, in order, with its number of rows. Empty for amounts.
  std::vector<std::pair<std::string, Index>> balance{};
};

struct DataSummary {
  std::string format{};  ///< in words
  Index rows = 0;
  Index columns = 0;
  Index nonzeros = 0;

  // Of the non-zeros, in float64. NaN where there is none to give, as for class names.
  double sum = 0;
  double least = 0;
  double greatest = 0;

  // Rows by their non-zeros.
  Index empty_rows = 0;
  Index shortest_row = 0;
  Index median_row = 0;
  Index longest_row = 0;

  std::optional<int> index_base{};
  bool has_ids = false;
  std::optional<LabelSummary> labels{};

  double data_bytes = 0;  ///< that features and labels take in memory

  /// What training the default network on the CPU takes beyond them, with one output if there are
  /// no labels. Empty for a file of labels.
  std::optional<double> training_bytes{};
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
  std::vector<ColumnSummary> fields{};  ///< of a table or a log

  double density() const {
    return static_cast<double>(nonzeros) / static_cast<double>(rows) / static_cast<double>(columns);
  }
};

struct ModelSummary {
  enum class Kind { kModel, kCheckpoint, kBareWeights };

  Kind kind = Kind::kModel;
  Schema schema{};           ///< Bare weights tell only its numbers of features and outputs.
  NetworkOptions network{};  ///< as network_options_from() gives them
  Loss loss = Loss::kSoftmax;
  Index outputs = 0;
  Index parameters = 0;

  // What is done to a file's rows first.
  std::optional<int> index_base{};
  Index hash_features = 0;
  bool has_feature_ids = false;
  bool has_output_ids = false;

  // Of a checkpoint.
  Index steps = 0;
  Index epochs = 0;
  bool finished = false;
};

/// Reads and checks all of a file of features or labels, a model or a checkpoint.
std::variant<DataSummary, ModelSummary> inspect_file(const std::filesystem::path& path,
                                                     const std::filesystem::path& labels = {},
                                                     const DataOptions& options = {});

struct ConvertOptions {
  DataOptions reading{};
  std::filesystem::path labels{};         ///< to write in place of the input's own
  std::filesystem::path labels_output{};  ///< a file of their own for the labels
  bool raw_names = false;                 ///< as CsvOptions::raw_names
};

struct Conversion {
  Index rows = 0;
  Index columns = 0;
  Index nonzeros = 0;
  std::vector<std::string> notes{};     ///< Sentences on what the output does not keep.
  std::vector<std::string> warnings{};  ///< on the input
  Index marked_formulas = 0;            ///< fields of CSV text that were given an apostrophe
};

/// Writes atomically, in the format that the output's ending names, and never onto an input.
Conversion convert_file(const std::filesystem::path& input, const std::filesystem::path& output,
                        const ConvertOptions& options = {});

}  // namespace sparsetrain
