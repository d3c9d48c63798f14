#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "sparsetrain/optimizers.hpp"
#include "sparsetrain/ranks.hpp"
#include "sparsetrain/types.hpp"

// Options are named after the command's flags, and so are the messages about them.

namespace sparsetrain {

/// Whether features and a regression's targets that are far from unit scale are scaled inside.
enum class Scale { kAuto, kNone };

inline constexpr float kDefaultDropout = 0.3F;

struct NetworkOptions {
  std::vector<Index> hidden{256};  ///< Empty for a linear model.
  Activation activation = Activation::kRelu;
  /// After each hidden layer. If empty: kDefaultDropout, unless a fit chooses it with the
  /// optimizer.
  std::optional<float> dropout{};

  /// A model or bare weights to start from, or a checkpoint, which brings its optimizer's state.
  std::filesystem::path init{};

  std::vector<float> layer_dropout{};  ///< one rate for each hidden layer, in place of `dropout`
  float input_dropout = 0;
  Norm norm = Norm::kNone;
  Initializer initializer = Initializer::kAuto;
  bool normalize_rows = false;  ///< Scales each row of features to length 1, when scoring too.

  /// The share by which the weights of `init` first move back to fresh ones. If empty: 0, except in
  /// a fit to convergence on data that repeats that of `init` and adds to it.
  std::optional<double> shrink{};

  Scale scale = Scale::kAuto;

  /// A recommender with one vector of `hidden` numbers for each item, and no layers. If empty: that
  /// of `init`, or else where the labels are the data and no other option asks for layers.
  std::optional<bool> tied{};
  std::optional<float> temperature{};  ///< of a tied model. If empty: that of `init`, or 0.1.

  /// Takes log2(1 + x) of features and labels, when scoring too. If empty: that of `init`, or else
  /// for a recommender whose values have a heavy tail.
  std::optional<bool> log_counts{};

  /// In training and in the model file. If empty: that of `init`, or fp32.
  std::optional<TablePrecision> table_precision{};
};

/// Which rows of the first layer, and of a sampled last layer, a step penalises.
enum class Penalize {
  kAll,      ///< As Keras does. Every step then updates every row.
  kTouched,  ///< Those that its batch touches, so a wide table keeps its sparse cost.
  kScaled,   ///< The same, but a rare row the more, so that on average it is kAll.
  kAuto,     ///< kScaled for a penalty that a fit chooses, and kAll for one that is given.
};

struct ObjectiveOptions {
  std::optional<Loss> loss{};  ///< If empty: that of `init`, or sigmoid, softmax or MSE by task.
  float label_smoothing = 0;
  std::optional<float> huber_delta{};  ///< If empty: that of `init`, or 1.

  // Penalties on the weight matrices.
  double l1 = 0;
  std::optional<double> l2{};
  Penalize penalize = Penalize::kAuto;

  /// If not 0, a step's softmax is over its batch's labels and this many draws from all outputs.
  Index sampled_softmax = 0;

  /// The share of the negative rows that the data keeps. The model predicts for them all.
  double negative_rate = 1;

  Index negatives = 2000;  ///< the items that a tied model draws for each step

  /// A regression takes the labels that a sparse matrix lacks as unknown, and not as 0. If empty:
  /// that of `init`, or else where the labels are a log or the data itself.
  std::optional<bool> stated_only{};
};

/// How the first layer is updated. The result is the dense optimizer's either way, except that
/// kDense applies Penalize::kScaled in full.
enum class FirstLayer {
  kAuto,
  kDense,    ///< Every step updates every row: best where a batch touches most features.
  kTouched,  ///< A step updates the rows that its batch touches, and the rest catch up later.
};

enum class Schedule {
  kConstant,
  kCosine,   ///< Falls to 0 over the fit's epochs.
  kStep,     ///< Times `decay_factor` every `decay_every` epochs.
  kPlateau,  ///< The same after `decay_patience` validations in a row with no improvement.
  kAuto,
};

/// The optimizers are Keras's, but row-wise Adagrad is FBGEMM's. A fit chooses the learning rate,
/// its schedule and the L2 penalty together, from the data. Once any of them or another optimizer
/// is given, the rest are Keras's.
struct OptimizerOptions {
  std::optional<double> lr{};  ///< See learning_rate().
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;
  FirstLayer first_layer = FirstLayer::kAuto;
  Optimizer kind = Optimizer::kAdam;
  double momentum = 0;                   ///< of SGD and RMSprop
  bool nesterov = false;                 ///< of SGD
  double rho = 0.9;                      ///< of RMSprop
  std::optional<double> weight_decay{};  ///< See decay().
  double clip_norm = 0;                  ///< of all gradients together; 0 for none

  Schedule schedule = Schedule::kAuto;
  Index warmup_steps = 0;  ///< in which the rate rises from 0, before the schedule
  double decay_factor = 0.1;
  int decay_every = 10;
  int decay_patience = 2;

  double learning_rate() const { return lr.value_or(traits_of(kind).learning_rate); }
  double decay() const { return weight_decay.value_or(traits_of(kind).weight_decay); }
};

enum class Split {
  kRandom,
  kTail,
  kAuto,     ///< The first of kHistory, kTime, kGroup, kStratified and kRandom that suits the data.
  kHistory,  ///< Holds out part of the items of some rows.
  kStratified,  ///< Holds out the same share of each class.
  kGroup,       ///< Keeps the rows of each group together.
  kTime,        ///< Holds out the latest rows, or a log's latest events.
};

enum class DeviceKind { kAuto, kCpu, kCuda };

/// What multiplies the first layer on a GPU.
enum class SparseKernels { kGather, kCusparse };

/// A count of 0 leaves the choice to the library.
struct HardwareOptions {
  DeviceKind device = DeviceKind::kAuto;
  int gpus = 0;
  int replicas = 0;
  int threads = 0;  ///< in all: at most one for each core, and at least one for each replica

  /// Gives each replica its share of the first layer's rows, in place of a copy of all. If empty,
  /// training does so where it pays.
  std::optional<bool> shard_first_layer{};

  /// None of these changes the model beyond rounding.
  struct Cuda {
    SparseKernels sparse_kernels = SparseKernels::kGather;
    bool graphs = true;
    bool stream_data = false;  ///< even where the data would fit on the device

    /// Seconds for which a GPU may make no progress. Then the call throws or, if it is stuck inside
    /// the driver or NCCL, the process ends with a message on standard error and status 1.
    double timeout = 600;
  } cuda{};

  Precision precision = Precision::kFp32;

  /// If set, each rank holds one replica of a Trainer or a Model. All then make the same calls with
  /// the same data and options, and return or throw together. Rank 0 alone writes files.
  std::optional<Ranks> ranks{};
};

}  // namespace sparsetrain
