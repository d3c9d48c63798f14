#pragma once

#include <cstdint>

namespace sparsetrain {

/// Counts and positions are 64-bit, so that more than 2^31 non-zeros or weights are addressable.
using Index = std::int64_t;

enum class Activation { kRelu, kTanh, kLeakyRelu, kGelu, kSilu, kSigmoid };

/// What comes between a hidden layer's sums and its activation.
enum class Norm { kNone, kLayer, kBatch };

enum class Initializer { kHeNormal, kHeUniform, kGlorotNormal, kGlorotUniform, kNormal, kAuto };

enum class Task {
  kBinary,      ///< One sigmoid output: the probability of the greater label.
  kMulticlass,  ///< A softmax output for each class.
  kMultilabel,  ///< An output for each label or item, of which a row may have any number.
  kRegression,  ///< One or more amounts.
};

enum class Loss {
  kSigmoid,      ///< Binary cross-entropy, summed over the outputs.
  kSoftmax,      ///< Categorical cross-entropy.
  kMultinomial,  ///< The same for a row with several labels, summed over them.
  kMse,          ///< This and the next two are averaged over the outputs.
  kMae,
  kHuber,
};

enum class Optimizer { kAdam, kAdamw, kNadam, kSgd, kAdagrad, kRmsprop, kRowwiseAdagrad };

/// What the operands of the dense layers' products are rounded to. Sums stay float32.
enum class Precision { kFp32, kTf32, kBf16, kFp16 };

/// In what the first layer's weights and their moments are kept.
enum class TablePrecision { kFp32, kBf16 };

}  // namespace sparsetrain
