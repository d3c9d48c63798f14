#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "sparsetrain/sparsetrain.hpp"
#include "tools/commands.hpp"

// The flags of each command. The parsers return nothing once they have answered --help or
// --version, and throw an InputError for bad flags.

namespace sparsetrain::command {

struct CommonFlags : AllOptions {
  std::string data;
  std::string labels;
  std::string model;
  std::string config;
  DataOptions reading;  ///< Its sample weights are for `data` alone.
  double rank_timeout = Ranks::kDefaultTimeout;
  bool json = false;
  bool quiet = false;
};

struct TrainFlags : CommonFlags {
  std::string validation_data;
  std::string validation_labels;
  std::string history;
  std::string report;
  bool no_checkpoint = false;
};

struct PredictFlags : CommonFlags {
  std::string output;
  RetrievalOptions options;
  CsvOptions csv;

  // Files.
  std::string only;
  std::string except;
  std::string context;

  std::optional<std::vector<std::string>> items;  ///< for similar
};

struct IndexFlags : CommonFlags {
  IndexOptions options;
};

struct EvaluateFlags : CommonFlags {
  EvaluateOptions options;
};

struct ExplainFlags : CommonFlags {
  ExplainOptions options;
};

struct ConvertFlags : CommonFlags {
  std::string output;
  std::string labels_output;
  bool raw_names = false;
};

std::optional<TrainFlags> parse_train(const Arguments& arguments);
std::optional<PredictFlags> parse_predict(const Arguments& arguments);
std::optional<EvaluateFlags> parse_evaluate(const Arguments& arguments);
std::optional<PredictFlags> parse_embed(const Arguments& arguments);
std::optional<PredictFlags> parse_similar(const Arguments& arguments);
std::optional<IndexFlags> parse_index(const Arguments& arguments);
std::optional<ExplainFlags> parse_explain(const Arguments& arguments);
std::optional<TrainFlags> parse_parity(const Arguments& arguments);
std::optional<CommonFlags> parse_inspect(const Arguments& arguments);
std::optional<ConvertFlags> parse_convert(const Arguments& arguments);
std::optional<CommonFlags> parse_devices(const Arguments& arguments);

}  // namespace sparsetrain::command
