#include "tools/flags.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/flag_rules.hpp"
#include "tools/parser.hpp"

namespace sparsetrain::command {
namespace {

constexpr Names<DeviceKind, 3> kDeviceNames{
    {{"auto", DeviceKind::kAuto}, {"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}}};
constexpr Names<SparseKernels, 2> kSparseKernelNames{
    {{"gather", SparseKernels::kGather}, {"cusparse", SparseKernels::kCusparse}}};
constexpr Names<Split, 4> kSplitNames{{{"auto", Split::kAuto},
                                       {"random", Split::kRandom},
                                       {"tail", Split::kTail},
                                       {"history", Split::kHistory}}};
constexpr Names<Penalize, 2> kPenalizeNames{
    {{"all", Penalize::kAll}, {"touched", Penalize::kTouched}}};
constexpr Names<Schedule, 4> kScheduleNames{{{"constant", Schedule::kConstant},
                                             {"cosine", Schedule::kCosine},
                                             {"step", Schedule::kStep},
                                             {"plateau", Schedule::kPlateau}}};
constexpr Names<FirstLayer, 3> kFirstLayerNames{{{"auto", FirstLayer::kAuto},
                                                 {"dense", FirstLayer::kDense},
                                                 {"touched", FirstLayer::kTouched}}};

// What someone who comes from Keras would type.
constexpr Names<Activation, 2> kActivationAliases{
    {{"swish", Activation::kSilu}, {"leaky-relu", Activation::kLeakyRelu}}};
constexpr Names<Initializer, 3> kInitializerAliases{{{"he", Initializer::kHeNormal},
                                                     {"glorot", Initializer::kGlorotUniform},
                                                     {"random_normal", Initializer::kNormal}}};
constexpr Names<Loss, 6> kLossAliases{{{"binary_crossentropy", Loss::kSigmoid},
                                       {"logloss", Loss::kSigmoid},
                                       {"categorical_crossentropy", Loss::kSoftmax},
                                       {"sparse_categorical_crossentropy", Loss::kSoftmax},
                                       {"mean_squared_error", Loss::kMse},
                                       {"mean_absolute_error", Loss::kMae}}};

using Items = std::vector<std::string>;

constexpr const char* kDataHelp = "Features: .npz, .npy, LIBSVM, Matrix Market or CSV triplets";

void add_reading(Parser& parser, DataOptions& reading) {
  constexpr Names<int, 2> kBases{{{"0", 0}, {"1", 1}}};
  parser.choice("--index-base", reading.index_base, kBases,
                "Of LIBSVM indices (default: the model's, or 1 unless 0 occurs)");
  parser.count("--hash-features", reading.hash_features, 1,
               "Hash indices or ids into this many features");
  parser.bytes("--memory-limit", reading.memory_limit,
               "Such as 8G, for the data alone: part files that need more are streamed");
}

void add_labels(Parser& parser, CommonFlags& flags) {
  parser.file("--labels", flags.labels,
              "In any such form, or text (default: those in the data file)");
}

void add_data(Parser& parser, CommonFlags& flags, bool labelled) {
  parser.group("Data");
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
}

CLI::Option* add_raw_names(Parser& parser, bool& raw_names) {
  return parser.app().add_flag("--raw-names", raw_names,
                               "Put no ' before ids that are formulas, in CSV");
}

void add_precision(Parser& parser, HardwareOptions& hardware) {
  parser.choice("--precision", hardware.precision, kPrecisionNames,
                "Of the products after the first layer; faster on GPUs alone");
}

void add_sample_weights(Parser& parser, DataOptions& reading) {
  parser.file("--sample-weights", reading.sample_weights, "A weight for each row's loss");
}

void add_metrics(Parser& parser, Items& metrics) {
  parser
      .list("--metrics",
            "accuracy, auc, log_loss, rmse, mae, precision@K, recall@K, ndcg@K (default: by task)",
            [&metrics](const Items& names) { metrics = names; })
      ->type_name("A,B");
}

void add_exclude_seen(Parser& parser, bool& exclude_seen) {
  parser.app().add_flag("--exclude-seen", exclude_seen,
                        "Leave the items among a row's features out of its ranking");
}

void add_hardware(Parser& parser, CommonFlags& flags) {
  HardwareOptions& hardware = flags.hardware;
  parser.group("Hardware");
  parser.choice("--device", hardware.device, kDeviceNames, "What to run on");
  parser.count("--gpus", hardware.gpus, 0, "0 for the CPU (default: one if there is one)")
      ->default_str("")
      ->each([&hardware](const std::string& count) {
        if (count == "0" && hardware.device == DeviceKind::kAuto)
          hardware.device = DeviceKind::kCpu;
      });
  parser.count("--replicas", hardware.replicas, 1, "Copies of the network that share each batch");
  parser.count("--threads", hardware.threads, 1,
               "At most this many CPU threads (default: all cores)");
  add_precision(parser, hardware);
  parser.app().add_flag_function(
      "--shard-first-layer,!--no-shard-first-layer",
      [&hardware](std::int64_t votes) { hardware.shard_first_layer = votes > 0; },
      "Give each replica a share of the first layer (default: where it pays)");
  parser.choice("--sparse-kernels", hardware.cuda.sparse_kernels, kSparseKernelNames,
                "The first layer's products on a GPU");
  parser.app().add_flag_callback(
      "--no-cuda-graph", [&hardware] { hardware.cuda.graphs = false; },
      "Launch each kernel, in place of replaying the step");
  parser.app().add_flag("--stream-data", hardware.cuda.stream_data,
                        "Keep the data off the GPU even if it fits");
  parser
      .real("--gpu-timeout", hardware.cuda.timeout,
            "The longest wait for a GPU that makes no progress")
      ->type_name("SECONDS");
  parser
      .real("--rank-timeout", flags.rank_timeout,
            "Under mpirun or srun, the longest wait for a rank")
      ->type_name("SECONDS");
}

void add_output(Parser& parser, CommonFlags& flags) {
  parser.group("Output");
  parser.app().add_flag("--json", flags.json, "Print the result as one JSON object");
  parser.app().add_flag("--quiet", flags.quiet, "Print only warnings and errors");
}

/// What the commands that apply a saved model start with.
void add_model_and_data(Parser& parser, CommonFlags& flags, bool labelled) {
  add_data(parser, flags, labelled);
  parser.file("--model", flags.model, "A model that train saved")->required();
}

void add_data_and_network(Parser& parser, TrainFlags& flags) {
  NetworkOptions& network = flags.trainer.network;
  add_data(parser, flags, true);
  parser.app().add_flag("--normalize-rows", network.normalize_rows,
                        "Scale each row to length 1, when the model scores too");
  parser.group("Network");
  const auto set_hidden = [&network](const Items& widths) {
    network.hidden.clear();
    if (widths == Items{"none"}) return;
    for (const std::string& width : widths) {
      network.hidden.push_back(whole_number("--hidden", width, 1));
    }
  };
  parser.list("--hidden", "Hidden widths, or none for a linear model", set_hidden)
      ->type_name("N,N")
      ->default_str(fmt::format("{}", fmt::join(network.hidden, ",")));
  parser.choice("--activation", network.activation, kActivationNames, "Of the hidden layers",
                kActivationAliases);
  const auto set_dropout = [&network](const Items& rates) {
    for (const std::string& rate : rates) {
      network.dropout = static_cast<float>(real_number("--dropout", rate));
      if (rates.size() > 1) network.layer_dropout.push_back(network.dropout);
    }
  };
  parser.list("--dropout", "Share of units to drop: for all hidden layers, or each", set_dropout)
      ->type_name("X[,X]")
      ->default_str(fmt::format("{}", network.dropout));
  parser.real("--input-dropout", network.input_dropout, "Share of a row's non-zeros to drop");
  parser.choice("--norm", network.norm, kNormNames, "Before each hidden layer's activation");
  parser.choice("--initializer", network.initializer, kInitializerNames, "Of the weight matrices",
                kInitializerAliases);
  parser.file("--init", network.init, "Start from this model, checkpoint or bare weights");
}

void add_objective(Parser& parser, TrainFlags& flags) {
  ObjectiveOptions& objective = flags.trainer.objective;
  parser.group("Objective");
  parser.choice("--task", flags.reading.task, kTaskNames, "Default: inferred from the labels");
  parser.choice("--loss", objective.loss, kLossNames, "Default: sigmoid, softmax or mse, by task",
                kLossAliases);
  parser.real("--label-smoothing", objective.label_smoothing, "Share of each target to spread out");
  parser.app()
      .add_option_function<float>(
          "--huber-delta", [&objective](float x) { objective.huber_delta = x; },
          "The error at which the Huber loss turns linear")
      ->type_name("X")
      ->default_str("1");
  parser.real("--l1", objective.l1, "Penalty on the weights' absolute values");
  parser.real("--l2", objective.l2, "Penalty on the weights' squares");
  parser.choice("--penalize", objective.penalize, kPenalizeNames,
                "All first-layer rows, or those a batch touches, which is faster");
  parser.count("--sampled-softmax", objective.sampled_softmax, 0,
               "Train on a batch's labels and this many drawn outputs; 0 for all");
  parser.real("--negative-rate", objective.negative_rate,
              "Share of the negative rows that the data keeps");
  add_sample_weights(parser, flags.reading);
}

void add_class_weights(Parser& parser, FitOptions& fit) {
  const auto set = [&fit](const Items& items) {
    fit.balance_classes = items == Items{"balanced"};
    if (fit.balance_classes) return;
    for (const std::string& item : items) {
      const std::size_t sign = item.rfind('=');  // A class may be named <=50K.
      if (sign == std::string::npos) {
        throw InputError(fmt::format(
            "--class-weights takes balanced, or a list such as 0=1,1=5, not \"{}\".", item));
      }
      fit.class_weights[CLI::detail::trim_copy(item.substr(0, sign))] =
          real_number("--class-weights", item.substr(sign + 1));
    }
  };
  parser.list("--class-weights", "Weigh each class's rows in training (unlisted: 1)", set)
      ->type_name("balanced|CLASS=X,...");
}

void add_optimizer(Parser& parser, OptimizerOptions& optimizer) {
  parser.group("Optimizer");
  parser.choice("--optimizer", optimizer.kind, kOptimizerNames, "As Keras defines it");
  parser.real("--lr", optimizer.lr, "Learning rate (default: 0.001, and 0.01 for sgd)");
  parser.real("--momentum", optimizer.momentum, "Of sgd and rmsprop");
  parser.app().add_flag("--nesterov", optimizer.nesterov, "Give sgd Nesterov's momentum");
  parser.real("--rho", optimizer.rho, "Decay of rmsprop's mean squared gradient");
  parser.real("--beta1", optimizer.beta1, "Decay of the gradient's mean");
  parser.real("--beta2", optimizer.beta2, "Decay of the squared gradient's mean");
  parser.real("--epsilon", optimizer.epsilon, "Keeps the step's divisor above 0");
  parser.real("--weight-decay", optimizer.weight_decay,
              "Decoupled from the gradient (default: 0, and 0.004 for adamw)");
  parser.real("--clip-norm", optimizer.clip_norm, "Of all gradients together; 0 for no clipping");
  parser.choice("--schedule", optimizer.schedule, kScheduleNames, "Of the learning rate");
  parser.count("--warmup-steps", optimizer.warmup_steps, 0, "In which the rate rises from 0");
  parser.real("--decay-factor", optimizer.decay_factor, "What step and plateau multiply it by");
  parser.count("--decay-every", optimizer.decay_every, 1, "Epochs between the cuts of step");
  parser.count("--decay-patience", optimizer.decay_patience, 0,
               "Validations with no improvement before a cut of plateau");
  parser.choice("--first-layer", optimizer.first_layer, kFirstLayerNames,
                "Update all rows, or those a batch touches; same result");
}

void add_run(Parser& parser, TrainFlags& flags) {
  FitOptions& fit = flags.fit;
  parser.group("Run");
  parser.count("--epochs", fit.epochs, 0, "At most this many passes over the data");
  parser.count("--batch-size", fit.batch_size, 1, "Rows in a step, over all replicas");
  parser.count("--seed", flags.trainer.seed, 0, "For weights, split, shuffling and dropout");
  parser.app().add_flag_callback(
      "--no-shuffle", [&fit] { fit.shuffle = false; }, "Keep the file's order");
  parser.real("--validation-split", fit.validation_split,
              "Share to hold out; 0 for none (default: 0.1 of the rows, or 0.2 of each history)");
  parser.choice("--split", fit.split, kSplitNames,
                "What to hold out; auto is history if the labels are the data, else random");
  CLI::Option* data =
      parser.file("--validation-data", flags.validation_data, "In place of a split");
  parser.file("--validation-labels", flags.validation_labels, "Its labels, unless it holds them")
      ->needs(data);
  parser.count("--validate-every", fit.validate_every, 1, "Steps (default: at each epoch's end)");
  add_exclude_seen(parser, fit.exclude_seen);
  parser.count("--patience", fit.patience, 0, "Stop after this many validations with no gain");
  parser.app()
      .add_option("--monitor", fit.monitor,
                  "Such as val_auc or loss (default: val_loss; val_ndcg@20 for a history split)")
      ->type_name("NAME");
  parser.file("--checkpoint", fit.checkpoint, "Save the run's whole state here");
  parser
      .real("--checkpoint-every", fit.checkpoint_every,
            "Default: as often as 5% of the time allows")
      ->type_name("SECONDS");
  parser.app().add_flag("--resume", fit.resume, "Go on from the checkpoint, if there is one yet");
  parser.app()
      .add_flag("--no-checkpoint", flags.no_checkpoint,
                "Keep none, even in a long run or on a signal")
      ->excludes("--checkpoint", "--checkpoint-every", "--resume");
}

/// For the commands that build a network.
bool parse_and_settle(Parser& parser, const Arguments& arguments, TrainFlags& flags) {
  const WasGiven given = [&parser](const std::string& flag) { return parser.given(flag); };
  if (!parser.parse(arguments, [&] { refuse_idle_flags(given, flags.trainer); })) return false;
  if (given("--init")) {
    inherit_network(given, flags.trainer.network);
    flags.reading.model = schema_from(flags.trainer.network.init);
  }
  flags.trainer.hardware = flags.hardware;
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
      "  parity     Compare one batch on each device with float64\n"
      "  inspect    Describe a data file, a model or a checkpoint\n"
      "  convert    Write a data file in another format\n"
      "  devices    List the CPU and the GPUs\n",
      "  sparsetrain --data x.npz --labels y.npy\n"
      "  sparsetrain --data x.npz --labels y.npy --gpus 4 --batch-size 4096\n"
      "  mpirun -n 8 sparsetrain --data x.npz --labels y.npy --batch-size 8192\n"
      "  sparsetrain --data x.npz --labels y.npy --hidden 1000,500,200 --dropout 0.1\n"
      "  sparsetrain --data train.svm.bz2 --validation-data test.svm --hash-features 1000000\n"
      "  sparsetrain --data ratings.csv --labels ratings.csv --loss multinomial\n"
      "  sparsetrain predict --model model.safetensors --data new.npz --output p.npy");
  TrainFlags flags;
  add_data_and_network(parser, flags);
  parser.real("--shrink", flags.trainer.network.shrink,
              "Share by which --init's weights move back to fresh ones (default: 0, unless the "
              "data repeats theirs)");
  add_objective(parser, flags);
  add_class_weights(parser, flags.fit);
  add_metrics(parser, flags.fit.metrics);
  add_optimizer(parser, flags.trainer.optimizer);
  add_run(parser, flags);
  add_hardware(parser, flags);
  add_output(parser, flags);
  parser.app().add_flag("--profile", flags.trainer.profile, "Say where a step's time goes");
  parser.file("--model", flags.model, "Default: model.safetensors, or the next free name");
  parser.file("--history", flags.history, "Save each epoch's scores, as .json or .csv");
  return parse_and_settle(parser, arguments, flags) ? std::optional(flags) : std::nullopt;
}

std::optional<PredictFlags> parse_predict(const Arguments& arguments) {
  Parser parser(
      "sparsetrain predict", "Writes a model's predictions for some rows.",
      "  sparsetrain predict --model model.safetensors --data x.npz --output p.npy\n"
      "  sparsetrain predict --model model.safetensors --data x.npz | head\n"
      "  sparsetrain predict --model model.safetensors --data x.npz --top-k 20 --exclude-seen");
  PredictFlags flags;
  add_model_and_data(parser, flags, false);
  parser.group("Predictions");
  parser.count("--top-k", flags.options.top_k, 1, "Only each row's best outputs, in order");
  add_exclude_seen(parser, flags.options.exclude_seen);
  parser.app().add_flag("--logits", flags.options.logits, "Logits in place of probabilities");
  add_hardware(parser, flags);
  add_output(parser, flags);
  parser.file("--output", flags.output, "A .npy or .csv file (default: CSV on standard output)");
  parser.app().add_flag("--spreadsheet", flags.csv.spreadsheet,
                        "Put ' also before ids that a spreadsheet would change");
  add_raw_names(parser, flags.csv.raw_names)->excludes("--spreadsheet");
  if (!parser.parse(arguments)) return std::nullopt;
  flags.config = parser.config_file();
  return flags;
}

std::optional<EvaluateFlags> parse_evaluate(const Arguments& arguments) {
  Parser parser(
      "sparsetrain evaluate", "Scores a model on labelled rows.",
      "  sparsetrain evaluate --model model.safetensors --data x.npz --labels y.npy\n"
      "  sparsetrain evaluate --model model.safetensors --data x.npz --labels y.npy --metrics auc");
  EvaluateFlags flags;
  add_model_and_data(parser, flags, true);
  parser.group("Objective");
  add_metrics(parser, flags.options.metrics);
  add_exclude_seen(parser, flags.options.exclude_seen);
  add_sample_weights(parser, flags.reading);
  add_hardware(parser, flags);
  add_output(parser, flags);
  return parser.parse(arguments) ? std::optional(flags) : std::nullopt;
}

std::optional<TrainFlags> parse_parity(const Arguments& arguments) {
  Parser parser("sparsetrain parity",
                "Runs one batch in float64 and on each device, and compares each layer's errors\n"
                "with what rounding explains. Exits with 1 if any is larger.",
                "  sparsetrain parity --data x.npz --labels y.npy --hidden 1000,500,200\n"
                "  sparsetrain parity --data x.npz --labels y.npy --init model.safetensors");
  TrainFlags flags;
  add_data_and_network(parser, flags);
  add_objective(parser, flags);
  parser.group("Run");
  parser.count("--batch-size", flags.fit.batch_size, 1, "Rows in the batch");
  parser.count("--seed", flags.trainer.seed, 0, "For weights, the choice of rows and dropout");
  parser.group("Hardware");
  parser.choice("--device", flags.hardware.device, kDeviceNames, "What to compare; auto is all");
  add_precision(parser, flags.hardware);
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
