#pragma once

#include <string>
#include <vector>

#include "encoding/encoding.hpp"
#include "kernels/math/objective.hpp"
#include "sparsetrain/schema.hpp"

namespace sparsetrain {

enum class Role { kWeight, kBias, kGamma, kBeta, kMovingMean, kMovingVariance };

/// Which of the things that training keeps for each of a tensor's numbers.
enum class Slot {
  kValue,  ///< the number itself, with idle rows caught up
  kRaw,    ///< the number as it lies in memory
  kFirstMoment,
  kSecondMoment,
  kLastSteps,  ///< [rows, 1] the bits of RowTable::last_steps
  kRowMoment,  ///< [rows, 1]
};

/// A layer's weights, [inputs, outputs], or one of its vectors, [1, outputs]. Both tensors of a
/// transposed layer have a row for each output.
struct Tensor {
  int layer = 0;
  Role role = Role::kWeight;
  Index rows = 0;
  Index width = 0;
  int position = 0;  ///< in Network::tensors()
  bool transposed = false;
  Slot slot = Slot::kValue;
  bool tied = false;
  bool is_bf16 = false;  ///< in memory and in files. It is still read and written as floats.

  Index size() const { return rows * width; }
  Index cell_bytes() const { return is_bf16 ? 2 : 4; }
  double bytes() const { return static_cast<double>(size()) * static_cast<double>(cell_bytes()); }
  bool is_matrix() const { return role == Role::kWeight; }
  bool is_table() const { return layer == 0 && is_matrix(); }
  bool is_trained() const { return role != Role::kMovingMean && role != Role::kMovingVariance; }
  Tensor in(Slot other) const;

  /// Such as layers.0.weight, with a suffix for any slot but the value.
  std::string name() const;
};

/// Everything about a model but its weights.
struct Network {
  Index features = 0;
  std::vector<Index> hidden{};
  Activation activation = Activation::kRelu;
  std::vector<float> dropout{0};  ///< one rate for all hidden layers, or one for each
  Task task = Task::kMulticlass;
  std::vector<std::string> classes{};
  Index label_columns = 0;
  Loss loss = Loss::kSoftmax;
  float huber_delta = 1;
  Norm norm = Norm::kNone;
  float input_dropout = 0;
  bool normalize_rows = false;
  bool last_layer_transposed = false;  ///< as sampled softmax needs it; never the first layer

  /// The last layer is the first one's table, and has no tensors. A logit is the cosine of the
  /// first layer's sums and an item's row, over the temperature.
  bool tied = false;
  float temperature = 1;
  bool log_counts = false;
  bool stated_only = false;
  bool recommends = false;  ///< It was trained on data that is its own labels.
  TablePrecision table_precision = TablePrecision::kFp32;
  Encoding encoding{};
  std::map<std::string, std::string> metadata{};

  bool operator==(const Network&) const = default;

  Schema schema() const {
    return {features, task, classes, label_columns, std::make_shared<Encoding>(encoding), metadata};
  }
  InputSpec input() const { return {schema(), loss, normalize_rows, log_counts, stated_only}; }
  Objective objective() const;
  bool has_classes() const { return task == Task::kBinary || task == Task::kMulticlass; }
  int layers() const { return static_cast<int>(hidden.size()) + 1; }
  Index outputs() const;
  Index inputs(int layer) const { return layer == 0 ? features : hidden[layer - 1]; }
  Index width(int layer) const { return layer + 1 == layers() ? outputs() : hidden[layer]; }
  float dropout_after(int layer) const { return dropout[dropout.size() == 1 ? 0 : layer]; }

  /// Whether feature j and output j stand for one item, as excluding what was seen needs.
  bool has_items_in_and_out() const;

  /// Whether a ranking leaves a row's own items out, given what was asked for. Throws an InputError
  /// if that cannot be done.
  bool excludes_seen(bool exclude_seen = false, bool include_seen = false) const;

  /// The outputs of all layers, for one row.
  Index units() const;

  /// Those of each layer in the order of their roles, from the first layer on.
  std::vector<Tensor> tensors() const;

  /// A double, since an impossible network must be measured before it is refused.
  double parameters() const;

  /// Throws an InputError unless this describes a network that can be built.
  void validate() const;
};

Loss default_loss(Task task);

double total_bytes(const std::vector<Tensor>& tensors);

}  // namespace sparsetrain
