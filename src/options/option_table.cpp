#include "sparsetrain/option_table.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <ranges>

#include "options/option_builder.hpp"

namespace sparsetrain {
namespace {

using enum Option::Scope;
using Traits = OptimizerTraits;

constexpr Names<DeviceKind, 3> kDeviceNames{
    {{"auto", DeviceKind::kAuto}, {"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}}};
constexpr Names<SparseKernels, 2> kSparseKernelNames{
    {{"gather", SparseKernels::kGather}, {"cusparse", SparseKernels::kCusparse}}};
constexpr Names<Scale, 2> kScaleNames{{{"auto", Scale::kAuto}, {"none", Scale::kNone}}};
constexpr Names<Penalize, 4> kPenalizeNames{{{"auto", Penalize::kAuto},
                                             {"all", Penalize::kAll},
                                             {"touched", Penalize::kTouched},
                                             {"scaled", Penalize::kScaled}}};
constexpr Names<FirstLayer, 3> kFirstLayerNames{{{"auto", FirstLayer::kAuto},
                                                 {"dense", FirstLayer::kDense},
                                                 {"touched", FirstLayer::kTouched}}};

// Keras's names.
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

/// The items between commas, without their spaces.
std::vector<std::string> items_of(const std::string& text) {
  std::vector<std::string> items;
  for (const auto item : std::views::split(text, ',')) {
    std::string& kept = items.emplace_back();
    std::ranges::copy(item, std::back_inserter(kept));
    kept.erase(kept.find_last_not_of(' ') + 1).erase(0, kept.find_first_not_of(' '));
  }
  return items;
}

template <class Items>
std::string joined(const Items& items) {
  return items.empty() ? "none" : fmt::format("{}", fmt::join(items, ","));
}

void set_hidden(AllOptions& all, const std::string& text) {
  std::vector<Index>& hidden = all.trainer.network.hidden = {};
  if (text == "none") return;
  for (const std::string& width : items_of(text.empty() ? "," : text))
    hidden.push_back(parse_number<Index>("--hidden", width, 1));
}

void set_dropout(AllOptions& all, const std::string& text) {
  NetworkOptions& network = all.trainer.network;
  const std::vector<std::string> rates = items_of(text.empty() ? "," : text);
  for (const std::string& rate : rates) {
    const auto share = parse_number<float>("--dropout", rate);
    network.dropout = share;
    if (rates.size() > 1) network.layer_dropout.push_back(share);
  }
}

void set_class_weights(AllOptions& all, const std::string& text) {
  all.fit.balance_classes = text == "balanced";
  if (all.fit.balance_classes) return;
  for (const std::string& item : items_of(text)) {
    const std::size_t sign = item.rfind('=');  // A class may be named <=50K.
    if (sign == std::string::npos || sign == 0 || sign + 1 == item.size()) {
      refuse("--class-weights takes balanced, or a list such as 0=1,1=5, not \"{}\".", item);
    }
    all.fit.class_weights[items_of(item.substr(0, sign)).front()] =
        parse_number<double>("--class-weights", items_of(item.substr(sign + 1)).front());
  }
}

void add_network(OptionBuilder& add) {
  using O = NetworkOptions;
  add.group("Network");
  add.custom("--hidden", "N,N", "Widths of the hidden layers, or none for a linear model",
             set_hidden, [](const AllOptions& all) { return joined(all.trainer.network.hidden); })
      .python("hidden_layer_sizes");
  add.choice("--activation", &O::activation, kActivationNames, "The hidden layers' activation",
             kActivationAliases);
  add.custom(
      "--dropout", "X[,X]",
      "Share of units to drop: one rate for all hidden layers, or one each (default: from the "
      "data, or 0.3)",
      set_dropout, [](const AllOptions& all) {
        const O& network = all.trainer.network;
        if (!network.layer_dropout.empty()) return joined(network.layer_dropout);
        return network.dropout ? fmt::to_string(*network.dropout) : "auto";
      });
  add.real("--input-dropout", &O::input_dropout, kShare, "Share of a row's non-zeros to drop");
  add.choice("--norm", &O::norm, kNormNames, "Normalisation before each hidden layer's activation");
  add.toggle("--normalize-rows", &O::normalize_rows,
             "Scale each row to length 1, when the model scores too");
  add.choice("--scale", &O::scale, kScaleNames,
             "Bring features and targets that are far from unit scale near it, inside the model");
  add.choice("--initializer", &O::initializer, kInitializerNames, "How the weight matrices start",
             kInitializerAliases);
  add.toggle("--tied", &O::tied,
             "A recommender with one vector an item (default: where the labels are the data)");
  add.real("--temperature", &O::temperature, kAny,
           "Divides a tied model's cosines; from 0.02 to 100 (default: 0.1)");
  add.toggle("--log-counts", &O::log_counts,
             "Take log2(1 + x) of a recommender's values (default: if they have a heavy tail)");
  add.choice("--table-precision", &O::table_precision, kTablePrecisionNames,
             "Type of the first layer's weights and moments (default: fp32, or that of --init)");
  add.file("--init", &O::init, "Start from this model, checkpoint or bare weights").scope(kNobody);
  add.real("--shrink", &O::shrink, {"from 0 to 1", [](double x) { return x >= 0 && x <= 1; }},
           "Share by which --init's weights move back to fresh ones (default: 0, unless the data "
           "repeats theirs)")
      .needs("--init", [](const TrainerOptions& o) { return !o.network.init.empty(); });
}

void add_objective(OptionBuilder& add) {
  using O = ObjectiveOptions;
  add.group("Objective");
  add.choice("--loss", &O::loss, kLossNames,
             "Keras's names work too (default: sigmoid, softmax or mse, by task)", kLossAliases);
  add.real("--label-smoothing", &O::label_smoothing, kShare, "Share of each target to spread out");
  add.real("--huber-delta", &O::huber_delta, kAny,
           "Error at which the Huber loss turns linear (default: 1)")
      .needs("--loss huber", [](const TrainerOptions& o) {
        return o.objective.loss ? o.objective.loss == Loss::kHuber : !o.network.init.empty();
      });
  add.real("--l1", &O::l1, kAmount, "Penalty on the weights' absolute values");
  add.real(
      "--l2", &O::l2, kAmount,
      "Penalty on the weights' squares (default: from the data; 0 once --lr or the like is given)");
  add.choice("--penalize", &O::penalize, kPenalizeNames,
             "Which first-layer rows a step penalises; scaled is all, on average, at the cost of "
             "touched")
      .needs("--l1 or --l2", [](const TrainerOptions& o) {
        return o.objective.l1 != 0 ||
               o.objective.l2.value_or(o.objective.penalize == Penalize::kScaled ? 1 : 0) != 0;
      });
  add.count("--sampled-softmax", &O::sampled_softmax, 0,
            "Train on a batch's labels and this many drawn outputs; 0 for all");
  add.real("--negative-rate", &O::negative_rate, kFactor,
           "Share of the negative rows that the data keeps");
  add.count("--negatives", &O::negatives, 1, "Items that a tied model draws for each step");
  add.toggle(
      "--stated-only", &O::stated_only,
      "Regress on the labels that are stated, as ratings are (default: for a log, or own labels)");
}

void add_optimizer(OptionBuilder& add) {
  using O = OptimizerOptions;
  const auto has_betas = [](const TrainerOptions& o) {
    return traits_of(o.optimizer.kind).first_moment == Traits::kBetas;
  };
  constexpr const char* kAdams = "--optimizer adam, adamw or nadam";
  add.group("Optimizer");
  add.choice("--optimizer", &O::kind, kOptimizerNames,
             "As Keras defines it; rowwise_adagrad as FBGEMM does")
      .python("solver");
  add.real("--lr", &O::lr, kAmount,
           "Learning rate (default: from the data; 0.001, or 0.01 for sgd and rowwise_adagrad, "
           "once another of these flags is given)")
      .python("learning_rate_init");
  add.real("--momentum", &O::momentum, kShare, "Momentum of sgd and rmsprop");
  add.toggle("--nesterov", &O::nesterov, "Give sgd Nesterov's momentum")
      .python("nesterovs_momentum");
  add.real("--rho", &O::rho, kShare, "Decay of rmsprop's mean squared gradient")
      .needs("--optimizer rmsprop", [](const TrainerOptions& o) {
        return traits_of(o.optimizer.kind).second_moment == Traits::kRho;
      });
  add.real("--beta1", &O::beta1, kShare, "Decay of the gradient's mean")
      .python("beta_1")
      .needs(kAdams, has_betas);
  add.real("--beta2", &O::beta2, kShare, "Decay of the squared gradient's mean")
      .python("beta_2")
      .needs(kAdams, has_betas);
  add.real("--epsilon", &O::epsilon,
           {"a finite number, 1e-30 or more",
            [](double x) { return x >= 1e-30 && std::isfinite(x); }},
           "Keeps the step's divisor above 0")
      .needs("an --optimizer other than sgd", [](const TrainerOptions& o) {
        return traits_of(o.optimizer.kind).second_moment != Traits::kNoMoment;
      });
  add.real("--weight-decay", &O::weight_decay, kAmount,
           "Decoupled from the gradient (default: 0, and 0.004 for adamw)");
  add.real("--clip-norm", &O::clip_norm, kAmount,
           "Largest norm of all gradients together; 0 for no clipping");
  add.choice("--schedule", &O::schedule, kScheduleNames, "How the learning rate changes")
      .python("learning_rate");
  add.count("--warmup-steps", &O::warmup_steps, 0, "Steps in which the learning rate rises from 0");
  add.real("--decay-factor", &O::decay_factor, kFactor,
           "Factor by which the step and plateau schedules lower the learning rate")
      .needs("--schedule step or plateau", [](const TrainerOptions& o) {
        return o.optimizer.schedule == Schedule::kStep ||
               o.optimizer.schedule == Schedule::kPlateau;
      });
  add.count("--decay-every", &O::decay_every, 1,
            "Epochs after which the step schedule lowers the rate")
      .needs("--schedule step",
             [](const TrainerOptions& o) { return o.optimizer.schedule == Schedule::kStep; });
  add.count("--decay-patience", &O::decay_patience, 0,
            "Validations with no improvement after which the plateau schedule lowers the rate")
      .needs("--schedule plateau",
             [](const TrainerOptions& o) { return o.optimizer.schedule == Schedule::kPlateau; });
  add.choice(
      "--first-layer", &O::first_layer, kFirstLayerNames,
      "Update all rows, or those a batch touches; the same result but for --penalize scaled");
}

void add_run(OptionBuilder& add) {
  using O = FitOptions;
  add.group("Run");
  add.count("--epochs", &O::epochs, 0, "At most this many passes over the data")
      .python("max_iter")
      .scope(kRanks);
  add.count("--batch-size", &O::batch_size, 1, "Rows in a step, over all replicas");
  add.count("--seed", &TrainerOptions::seed, 0,
            "Seeds the weights, the split, shuffling and dropout")
      .python("random_state");
  add.toggle("--no-shuffle", &O::shuffle, "Keep the file's order");
  add.custom("--class-weights", "balanced|CLASS=X,...",
             "Weigh each class's rows; an unlisted class has 1", set_class_weights,
             [](const AllOptions&) { return "none"; })
      .scope(kNobody);
  add.toggle("--no-weigh-validation", &O::weigh_validation,
             "Leave class weights out of the validation loss, as Keras does");
  add.real("--validation-split", &O::validation_split, kShare,
           "Share to hold out; 0 for none (default: 0.1 of the rows, or 0.2 of each history)")
      .python("validation_fraction")
      .scope(kNobody);
  add.choice("--split", &O::split, kSplitNames,
             "What to hold out; auto goes by the labels and by --time and --group")
      .scope(kNobody);
  add.count("--validation-users", &O::validation_users, 0,
            "About how many histories to validate on; 0 for all (default: 5%, 200 to 2,000)")
      .scope(kNobody);
  add.count("--validate-every", &O::validate_every, 1,
            "Steps between validations (default: at each epoch's end)");
  add.custom(
         "--metrics", "A,B",
         "accuracy, auc, pr_auc, f1, log_loss, calibration, gauc, rmse, mae, r2, precision@K, "
         "recall@K, ndcg@K, hit_rate@K, mrr@K, coverage@K (default: by task)",
         [](AllOptions& all, const std::string& text) { all.fit.metrics = items_of(text); },
         [](const AllOptions& all) { return joined(all.fit.metrics); })
      .scope(kRanks);
  add.toggle("--exclude-seen", &O::exclude_seen,
             "Leave the items among a row's features out of its ranking, as a recommender does");
  add.toggle("--include-seen", &O::include_seen, "Let a recommender rank a user's own items too");
  add.count("--patience", &O::patience, 0,
            "Stop after this many validations with no gain (default: 3 or more, by their spacing)")
      .scope(kRanks);
  add.real("--min-gain", &O::min_gain, kShare,
           "Share by which the monitored score must improve to count");
  add.custom(
      "--monitor", "NAME",
      "The score to stop by, such as val_auc or loss (default: val_loss; val_ndcg@20 for many "
      "labels)",
      [](AllOptions& all, const std::string& text) { all.fit.monitor = text; },
      [](const AllOptions& all) { return all.fit.monitor.empty() ? "none" : all.fit.monitor; });
  add.group("Run", kRanks);
  add.real("--tune", &O::tune, kAmount,
           "Search this many seconds for better flags, on the validation rows; 0 for no search");
  add.toggle("--refit", &O::refit, "End by training afresh on all rows, as validation found best");
  add.file("--checkpoint", &O::checkpoint, "Save the run's whole state here");
  add.real("--checkpoint-every", &O::checkpoint_every,
           {"0 or more seconds", [](double x) { return x >= 0; }},
           "Seconds between checkpoints (default: as 5% of the time allows)");
  add.toggle("--resume", &O::resume, "Go on from the checkpoint, if there is one yet")
      .scope(kNobody);
  add.toggle("--profile", &TrainerOptions::profile, "Say where a step's time goes");
}

void add_hardware(OptionBuilder& add) {
  using O = HardwareOptions;
  add.group("Hardware", kNobody);
  add.choice("--device", &O::device, kDeviceNames, "What to run on");
  add.count("--gpus", &O::gpus, 0,
            "Use exactly this many GPUs; 0 for the CPU (default: one if there is one)")
      .with(&Option::set, [](AllOptions& all, const std::string& text) {
        O& hardware = all.trainer.hardware;
        hardware.gpus = parse_number<int>("--gpus", text);
        if (hardware.gpus == 0 && hardware.device == DeviceKind::kAuto)
          hardware.device = DeviceKind::kCpu;
      });
  add.count("--replicas", &O::replicas, 1, "Copies of the network that share each batch");
  add.count("--threads", &O::threads, 1, "At most this many CPU threads (default: all cores)")
      .python("n_jobs");
  add.choice("--precision", &O::precision, kPrecisionNames,
             "What products after the first layer round to; faster on GPUs alone")
      .scope(kResult);
  add.toggle("--shard-first-layer", &O::shard_first_layer,
             "Give each replica a share of the first layer (default: where it pays)")
      .scope(kRanks);
  add.choice("--sparse-kernels", &O::Cuda::sparse_kernels, kSparseKernelNames,
             "The first layer's products on a GPU");
  add.toggle("--no-cuda-graph", &O::Cuda::graphs,
             "Launch each kernel, in place of replaying the step")
      .scope(kRanks);
  add.toggle("--stream-data", &O::Cuda::stream_data, "Keep the data off the GPU even if it fits");
  add.real("--gpu-timeout", &O::Cuda::timeout, kAny,
           "Most seconds to wait for a GPU that makes no progress");
}

}  // namespace

const std::vector<Option>& option_table() {
  static const std::vector<Option> table = [] {
    OptionBuilder builder;
    for (const auto add : {add_network, add_objective, add_optimizer, add_run, add_hardware})
      add(builder);
    return builder.table;
  }();
  return table;
}

void check_options(const AllOptions& options) {
  for (const Option& option : option_table()) {
    if (option.check) option.check(options);
  }
}

std::map<std::string, std::string> option_texts(const AllOptions& options, Option::Scope scope) {
  std::map<std::string, std::string> texts;
  for (const Option& option : option_table()) {
    if (option.scope == scope) texts[option.flag] = option.text(options);
  }
  return texts;
}

void set_open_options(AllOptions& options, const std::map<std::string, std::string>& texts) {
  for (const Option& option : option_table()) {
    const auto found = texts.find(option.flag);
    if (found != texts.end() && option.text(options) == option.text({}))
      option.set(options, found->second);
  }
}

}  // namespace sparsetrain
