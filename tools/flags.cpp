#include "tools/flags.hpp"

#include <fmt/format.h>

#include "tools/flag_rules.hpp"
#include "tools/parser.hpp"

namespace sparsetrain::command {
namespace {

constexpr const char* kDataHelp =
    "A CSV or Parquet table or log, .npz, .npy, LIBSVM or Matrix Market";

void add_reading(Parser& parser, DataOptions& reading) {
  constexpr Names<int, 2> kBases{{{"0", 0}, {"1", 1}}};
  parser.choice("--index-base", reading.index_base, kBases,
                "The first index of LIBSVM text (default: the model's, or 1 unless 0 occurs)");
  parser.count("--hash-features", reading.hash_features, 1,
               "Hash indices, ids or a table's values into this many features");
  parser.bytes("--memory-limit", reading.memory_limit,
               "Such as 8G, for the data alone, which is streamed if it needs more");
}

char delimiter_named(const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  if (text == "\\x01" || text == "\\001") return '\x01';
  if (text == "::") return ':';
  if (text.size() == 1 && text.find_first_of(":\"\r\n") == std::string::npos) return text[0];
  throw InputError(fmt::format(
      "--delimiter takes tab, space, :: or one character such as \";\", not {:?}.", text));
}

/// A model knows the kinds of its columns, so only commands that `encode` take them.
void add_columns(Parser& parser, ColumnOptions& columns, bool encode) {
  parser.group("Columns (a heading, or a number from 1; lists take ranges, as in 2-14)");
  CLI::App& app = parser.app();
  const auto one = [&](const char* flag, std::string& column, const char* help) {
    app.add_option(flag, column, help)->type_name("COLUMN");
  };
  const auto list = [&](const char* flag, std::vector<std::string>& list_of_columns,
                        const char* help) {
    const auto set = [&list_of_columns](const std::vector<std::string>& texts) {
      for (const std::string& text : texts)
        std::ranges::copy(CLI::detail::split(text, ','), std::back_inserter(list_of_columns));
    };
    app.add_option_function<std::vector<std::string>>(flag, set, help)
        ->type_name("COLUMNS")
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  };
  list("--target", columns.target, "What to predict from a table's other columns");
  one("--id", columns.id, "Names each row, in predictions and in a file of labels");
  one("--weight", columns.weight, "A weight for each row's loss");
  if (encode) {
    list("--categorical", columns.categorical, "Read as categories, even if they are numbers");
    list("--numeric", columns.numeric, "Read as amounts, even if they look like ids");
    list("--text", columns.text, "Read as words");
    list("--ignore", columns.ignore, "Leave these out");

    parser.count("--min-count", columns.min_count, 1,
                 "Rarer values share one feature (default: 2 to 10, by the rows)");
  }
  one("--group", columns.group, "Ties rows together, for the split, gauc and ndcg@K");
  list("--lists", columns.lists, "Read as lists, such as a|b or a,b");
  one("--user", columns.user, "A log's users; with --item, trains a recommender");
  one("--item", columns.item, "A log's items");
  one("--value", columns.value, "A log's amounts, or none to make every pair 1");
  one("--time", columns.time, "Numbers or dates, for --split time and --half-life; no feature");
  app.add_option("--half-life", columns.half_life,
                 "Such as 30d: the time in which a log's event loses half its weight (default: the "
                 "model's)")
      ->type_name("TIME");
  parser.choice("--format", columns.format, kDataFormatNames,
                "How text is written, where its contents do not tell");
  app.add_flag_function(
      "--header,!--no-header", [&columns](std::int64_t votes) { columns.header = votes > 0; },
      "Whether text starts with its columns' names");
  app.add_option_function<std::string>(
         "--delimiter",
         [&columns](const std::string& text) { columns.delimiter = delimiter_named(text); },
         "tab, space, :: or a character")
      ->type_name("TEXT");
}

void add_labels(Parser& parser, CommonFlags& flags) {
  parser.file("--labels", flags.labels,
              "Labels, in any such form or as text (default: those in the data file)");
}

CLI::Option* add_data(Parser& parser, CommonFlags& flags, bool labelled) {
  parser.group("Data");
  CLI::Option* data =
      parser
          .file("--data", flags.data,
                fmt::format("{}; in a file, a folder of parts or a quoted pattern", kDataHelp))
          ->required();
  if (labelled) add_labels(parser, flags);
  add_reading(parser, flags.reading);
  parser.app().add_flag(
      "--allow-unknown", flags.reading.allow_unknown,
      "Go on although the model lacks most of the ids, or numbers them otherwise");
  parser.app().add_flag("--already-hashed", flags.reading.already_hashed,
                        "The matrix's columns are a hashed model's own features");
  return data;
}

CLI::Option* add_raw_names(Parser& parser, bool& raw_names) {
  return parser.app().add_flag("--raw-names", raw_names,
                               "Put no ' before ids that are formulas, in CSV");
}

void add_sample_weights(Parser& parser, DataOptions& reading) {
  parser.file("--sample-weights", reading.sample_weights, "A weight for each row's loss");
}

void add_hardware(Parser& parser, CommonFlags& flags) {
  parser.options(flags, {"Hardware"});
  parser.real("--rank-timeout", flags.rank_timeout,
              "Under mpirun or srun, the most seconds to wait for a rank");
}

void add_output(Parser& parser, CommonFlags& flags) {
  parser.group("Output");
  parser.app().add_flag("--json", flags.json, "Print the result as one JSON object");
  parser.app().add_flag("--quiet", flags.quiet, "Print only warnings and errors");
}

/// What the commands that apply a saved model start with.
CLI::Option* add_model_and_data(Parser& parser, CommonFlags& flags, bool labelled) {
  CLI::Option* data = add_data(parser, flags, labelled);
  parser.file("--model", flags.model, "A model that train saved")->required();
  add_columns(parser, flags.reading.columns, false);
  return data;
}

void add_filters(Parser& parser, PredictFlags& flags) {
  parser.file("--only", flags.only, "Rank only these items: one id on each line");
  parser.file("--except", flags.except, "Leave these items out");
  parser.app().add_flag("--approximate", flags.options.approximate,
                        "Search the model's index, and score what it finds exactly");
}

/// What the commands that write a line for each row or item end with.
bool parse_with_output(Parser& parser, const Arguments& arguments, PredictFlags& flags) {
  add_output(parser, flags);
  parser.file("--output", flags.output, "A .npy or .csv file (default: CSV on standard output)");
  parser.app().add_flag("--spreadsheet", flags.csv.spreadsheet,
                        "Put ' also before ids that a spreadsheet would change");
  add_raw_names(parser, flags.csv.raw_names)->excludes("--spreadsheet");
  if (!parser.parse(arguments)) return false;
  flags.config = parser.config_file();
  flags.options.exclude_seen = flags.fit.exclude_seen;
  flags.options.include_seen = flags.fit.include_seen;
  flags.options.threads = flags.trainer.hardware.threads;
  flags.reading.skips_target = true;
  return true;
}

void add_data_and_network(Parser& parser, TrainFlags& flags) {
  add_data(parser, flags, true);
  add_columns(parser, flags.reading.columns, true);
  parser.options(flags, {"Network", "Objective"});
  parser.choice("--task", flags.reading.task, kTaskNames,
                "What to learn (default: inferred from the labels)");
  add_sample_weights(parser, flags.reading);
}

/// For the commands that build a network.
bool parse_and_settle(Parser& parser, const Arguments& arguments, TrainFlags& flags) {
  const WasGiven given = [&parser](const std::string& flag) { return parser.given(flag); };
  if (!parser.parse(arguments, [&] { refuse_idle_flags(given, flags); })) return false;
  if (given("--init")) {
    inherit_network(given, flags.trainer.network);
    flags.reading.model = schema_from(flags.trainer.network.init);
    flags.reading.learns_values = true;
  }
  flags.config = parser.config_file();
  return true;
}

}  // namespace

std::optional<TrainFlags> parse_train(const Arguments& arguments) {
  Parser parser(
      "sparsetrain",
      "Trains multi-layer perceptrons on sparse input.\n\n"
      "Commands, each with its own --help:\n"
      "  train      Train a model (the default; its flags follow)\n"
      "  predict    Write a model's predictions for some rows\n"
      "  evaluate   Score a model on labelled rows\n"
      "  embed      Write the vectors of rows or items, for a vector store\n"
      "  similar    List the items that are most like each item\n"
      "  index      Build a model's index, for approximate rankings\n"
      "  explain    Show what a model's predictions depend on\n"
      "  parity     Compare one batch on each device with float64\n"
      "  inspect    Describe a data file, a model or a checkpoint\n"
      "  convert    Write a data file in another format\n"
      "  devices    List the CPU and the GPUs\n",
      "  sparsetrain --data clicks.csv --target click\n"
      "  sparsetrain --data log.parquet --user user_id --item item_id\n"
      "  sparsetrain --data x.npz --labels y.npy\n"
      "  sparsetrain --data x.npz --labels y.npy --gpus 4 --batch-size 4096\n"
      "  mpirun -n 8 sparsetrain --data x.npz --labels y.npy --batch-size 8192\n"
      "  sparsetrain --data x.npz --labels y.npy --hidden 1000,500,200 --dropout 0.1\n"
      "  sparsetrain --data train.svm.bz2 --validation-data test.svm --hash-features 1000000\n"
      "  sparsetrain predict --model model.safetensors --data new.npz --output p.npy");
  TrainFlags flags;
  add_data_and_network(parser, flags);
  parser.options(flags, {"Optimizer", "Run"});
  parser.app()
      .add_flag("--no-checkpoint", flags.no_checkpoint,
                "Write no checkpoint, even in a long run or on a signal")
      ->excludes("--checkpoint", "--checkpoint-every", "--resume");
  CLI::Option* data = parser.file("--validation-data", flags.validation_data,
                                  "Rows to validate on, in place of a split");
  parser
      .file("--validation-labels", flags.validation_labels,
            "Their labels, unless that file holds them")
      ->needs(data);
  add_hardware(parser, flags);
  add_output(parser, flags);
  parser.file("--model", flags.model,
              "Where to save the model (default: model.safetensors, or the next free name)");
  parser.file("--history", flags.history, "Save each epoch's scores, as .json or .csv");
  parser.file("--report", flags.report,
              "Save a web page of the scores, the curves and what mattered");
  if (!parse_and_settle(parser, arguments, flags)) return std::nullopt;
  flags.fit.review = !flags.report.empty();
  flags.reading.columns.keeps_times = flags.fit.split == Split::kTime;
  for (const Option& option : option_table()) {
    if (parser.given(option.flag)) flags.fit.untuned.push_back(option.flag);
  }
  // The library cannot tell the default optimizer from one that was named.
  if (parser.given("--optimizer") && flags.fit.tune == 0)
    set_open_options(flags, {{"--schedule", "constant"}});
  return flags;
}

std::optional<PredictFlags> parse_predict(const Arguments& arguments) {
  Parser parser("sparsetrain predict", "Writes a model's predictions for some rows.",
                "  sparsetrain predict --model model.safetensors --data x.npz --output p.npy\n"
                "  sparsetrain predict --model model.safetensors --data x.npz | head\n"
                "  sparsetrain predict --model model.safetensors --data x.npz --top-k 20");
  PredictFlags flags;
  add_model_and_data(parser, flags, false);
  parser.group("Predictions");
  parser.count("--top-k", flags.options.top_k, 1, "Only each row's best outputs, in order");
  parser.app().add_flag("--logits", flags.options.logits, "Logits in place of probabilities");
  add_filters(parser, flags);
  parser.file("--context", flags.context,
              "A table of one row, whose cells all rows of --data share");
  parser.options(flags, {"--exclude-seen", "--include-seen"});
  add_hardware(parser, flags);
  return parse_with_output(parser, arguments, flags) ? std::optional(flags) : std::nullopt;
}

std::optional<PredictFlags> parse_embed(const Arguments& arguments) {
  Parser parser(
      "sparsetrain embed", "Writes the vectors of some rows or of all items, with their ids.",
      "  sparsetrain embed --model model.safetensors --items --output items.npy\n"
      "  sparsetrain embed --model model.safetensors --data events.csv --output users.csv");
  PredictFlags flags;
  CLI::Option* data = add_model_and_data(parser, flags, false)->required(false);
  parser.group("Data");
  bool wants_items = false;
  parser.app().add_flag("--items", wants_items, "All items, in place of --data")->excludes(data);
  parser.options(flags, {"--threads"});
  if (!parse_with_output(parser, arguments, flags)) return std::nullopt;
  if (!wants_items && data->empty())
    throw InputError("give --items, or the rows' file with --data. See sparsetrain embed --help.");
  return flags;
}

std::optional<PredictFlags> parse_similar(const Arguments& arguments) {
  Parser parser("sparsetrain similar", "Lists the items that are most like each item, by cosine.",
                "  sparsetrain similar --model model.safetensors --items tea,milk\n"
                "  sparsetrain similar --model model.safetensors --top-k 5 --output similar.csv");
  PredictFlags flags;
  flags.options.top_k = 10;
  parser.group("Items");
  parser.file("--model", flags.model, "A recommender that train saved")->required();
  parser.app()
      .add_option_function<std::string>(
          "--items", [&](const std::string& text) { flags.items = CLI::detail::split(text, ','); },
          "The items' ids, or numbers from 0 (default: all)")
      ->type_name("A,B");
  parser.count("--top-k", flags.options.top_k, 1, "Items in each list");
  add_filters(parser, flags);
  parser.options(flags, {"--threads"});
  return parse_with_output(parser, arguments, flags) ? std::optional(flags) : std::nullopt;
}

std::optional<IndexFlags> parse_index(const Arguments& arguments) {
  Parser parser("sparsetrain index",
                "Builds the index that --approximate searches, measures its recall, and saves it\n"
                "beside the model.",
                "  sparsetrain index --model model.safetensors --data events.csv");
  IndexFlags flags;
  add_model_and_data(parser, flags, false)
      ->required(false)
      ->description("Rows to measure the recall on (default: histories made up of similar items)");
  parser.group("Index");
  parser.real("--recall", flags.options.recall, "Share of the exact top k that it must find");
  parser.count("--top-k", flags.options.top_k, 1, "The k at which recall is measured");
  parser.options(flags, {"--threads"});
  add_output(parser, flags);
  if (!parser.parse(arguments)) return std::nullopt;
  flags.options.threads = flags.trainer.hardware.threads;
  flags.reading.skips_target = true;
  return flags;
}

std::optional<EvaluateFlags> parse_evaluate(const Arguments& arguments) {
  Parser parser(
      "sparsetrain evaluate", "Scores a model on labelled rows.",
      "  sparsetrain evaluate --model model.safetensors --data x.npz --labels y.npy\n"
      "  sparsetrain evaluate --model model.safetensors --data x.npz --labels y.npy --metrics auc");
  EvaluateFlags flags;
  add_model_and_data(parser, flags, true);
  parser.group("Data");
  add_sample_weights(parser, flags.reading);
  parser.options(flags, {"--metrics", "--exclude-seen", "--include-seen"});
  add_hardware(parser, flags);
  add_output(parser, flags);
  if (!parser.parse(arguments)) return std::nullopt;
  flags.options = {flags.fit.metrics, flags.fit.exclude_seen, flags.fit.include_seen};
  return flags;
}

std::optional<ExplainFlags> parse_explain(const Arguments& arguments) {
  Parser parser("sparsetrain explain",
                "Shows which columns or features a model's predictions depend on.",
                "  sparsetrain explain --model model.safetensors --data test.csv\n"
                "  sparsetrain explain --model model.safetensors --data test.csv --row 17");
  ExplainFlags flags;
  add_model_and_data(parser, flags, false);
  parser.file("--labels", flags.labels, "Taken as by evaluate, but not needed");
  parser.group("Explanation");
  CLI::App& app = parser.app();
  app.add_option("--row", flags.options.row, "Also explain this row: its id, or its number from 0")
      ->type_name("ROW");
  app.add_option("--for", flags.options.output,
                 "The class, label or target to explain (default: each row's likeliest)")
      ->type_name("NAME");
  app.add_flag("--by-feature", flags.options.by_feature,
               "List a table's values and words, in place of its columns");
  parser.count("--top", flags.options.top, 0, "Lines in each list; 0 for all");
  add_output(parser, flags);
  if (!parser.parse(arguments)) return std::nullopt;
  flags.trainer.hardware.device = DeviceKind::kCpu;
  flags.reading.skips_target = true;
  return flags;
}

std::optional<TrainFlags> parse_parity(const Arguments& arguments) {
  Parser parser("sparsetrain parity",
                "Runs one batch in float64 and on each device, and compares each layer's errors\n"
                "with what rounding explains. Exits with 1 if any is larger.",
                "  sparsetrain parity --data x.npz --labels y.npy --hidden 1000,500,200\n"
                "  sparsetrain parity --data x.npz --labels y.npy --init model.safetensors");
  TrainFlags flags;
  add_data_and_network(parser, flags);
  parser.options(flags, {"--batch-size", "--seed", "--device", "--precision"});
  add_output(parser, flags);
  return parse_and_settle(parser, arguments, flags) ? std::optional(flags) : std::nullopt;
}

std::optional<CommonFlags> parse_inspect(const Arguments& arguments) {
  Parser parser("sparsetrain inspect", "Describes a data file, a model or a checkpoint.",
                "  sparsetrain inspect train.svm.gz\n"
                "  sparsetrain inspect x.npz --labels y.npy --json\n"
                "  sparsetrain inspect model.safetensors");
  CommonFlags flags;
  parser.group("Data");
  parser.file("file", flags.data, "Features, labels, a model or a checkpoint")->required();
  add_labels(parser, flags);
  add_reading(parser, flags.reading);
  add_columns(parser, flags.reading.columns, true);
  add_output(parser, flags);
  return parser.parse(arguments) ? std::optional(flags) : std::nullopt;
}

std::optional<ConvertFlags> parse_convert(const Arguments& arguments) {
  Parser parser("sparsetrain convert",
                "Writes a data file in the format that the output's ending names.",
                "  sparsetrain convert train.svm.bz2 x.npz --labels-output y.npy\n"
                "  sparsetrain convert x.npz train.svm.gz --labels y.npy\n"
                "  sparsetrain convert ratings.csv ratings.mtx");
  ConvertFlags flags;
  parser.group("Data");
  parser.file("in", flags.data, kDataHelp)->required();
  parser
      .file("out", flags.output,
            ".npz or .npy, or .mtx, .svm, .libsvm, .txt, .csv or .tsv with any .gz or .bz2")
      ->required();
  parser.file("--labels", flags.labels, "To put into LIBSVM text (default: those in the input)");
  add_reading(parser, flags.reading);
  add_columns(parser, flags.reading.columns, true);
  add_output(parser, flags);
  parser.file("--labels-output", flags.labels_output, "Save the labels in a file of their own");
  add_raw_names(parser, flags.raw_names);
  return parser.parse(arguments) ? std::optional(flags) : std::nullopt;
}

std::optional<CommonFlags> parse_devices(const Arguments& arguments) {
  Parser parser("sparsetrain devices", "Lists the CPU and the GPUs.",
                "  sparsetrain devices --json");
  CommonFlags flags;
  add_output(parser, flags);
  return parser.parse(arguments) ? std::optional(flags) : std::nullopt;
}

}  // namespace sparsetrain::command
