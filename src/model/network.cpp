#include "model/network.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/errors.hpp"
#include "base/utf8.hpp"
#include "encoding/id_list.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

/// The default first.
std::vector<Loss> losses_for(Task task) {
  if (task == Task::kBinary) return {Loss::kSigmoid};
  if (task == Task::kMulticlass) return {Loss::kSoftmax, Loss::kMultinomial};
  if (task == Task::kMultilabel) return {Loss::kSigmoid, Loss::kMultinomial};
  return {Loss::kMse, Loss::kMae, Loss::kHuber};
}

bool all_differ(const std::vector<std::string>& names) {
  IdList distinct;
  for (const std::string& name : names) distinct.add(name);
  return distinct.size() == std::ssize(names);
}

void require_items_in_and_out(const Network& network, std::string_view flag) {
  if (network.has_items_in_and_out()) return;
  const Encoding& encoding = network.encoding;
  if (encoding.feature_ids || encoding.output_ids || encoding.hashing != Hashing::kNone) {
    refuse(
        "{} needs features and outputs that are the same items, and the model's are "
        "not. Train without --hash-features, with --task multilabel, on labels that are triplets "
        "of the data's items.",
        flag);
  }
  if (network.features != network.outputs()) {
    refuse(
        "{} needs a feature and an output for each item, but the model has {} features "
        "and {} outputs. Train on labels with the columns of the data.",
        flag, network.features, network.outputs());
  }
  for (Index output = 0; output < std::ssize(network.classes); ++output) {
    if (network.classes[output] == std::to_string(output)) continue;
    refuse(
        "{} needs classes that are numbered as the features are, from 0, but output {} "
        "is class {}. Train on labels with the columns of the data.",
        flag, output, shown_name(network.classes[output]));
  }
}

void validate_tied(const Network& network) {
  if (network.task != Task::kMultilabel || network.loss != Loss::kMultinomial) {
    refuse(
        "--tied ranks items, by a multinomial loss of its own. Leave out --task and --loss, or "
        "--tied.");
  }
  require_items_in_and_out(network, "--tied");
  if (network.hidden.size() != 1 || network.norm != Norm::kNone || network.last_layer_transposed ||
      network.dropout != std::vector{0.0F} || !network.normalize_rows) {
    refuse(
        "--tied has one vector for each item, and no layers. Give --hidden one width, and no "
        "--norm, --dropout or --sampled-softmax.");
  }
  if (!(network.temperature >= 0.02F && network.temperature <= 100))
    refuse("--temperature must be from 0.02 to 100, not {}.", network.temperature);
}

}  // namespace

Tensor Tensor::in(Slot other) const {
  Tensor moved = *this;
  moved.slot = other;
  if (other == Slot::kLastSteps || other == Slot::kRowMoment) {
    moved.width = 1;
    moved.is_bf16 = false;
  }
  return moved;
}

std::string Tensor::name() const {
  constexpr std::array kRoles{
      "weight", "bias", "norm.weight", "norm.bias", "norm.running_mean", "norm.running_var"};
  constexpr std::array kSlots{
      "", ".raw", ".first_moment", ".second_moment", ".last_steps", ".row_moment"};
  return fmt::format("layers.{}.{}{}", layer, kRoles[static_cast<int>(role)],
                     kSlots[static_cast<int>(slot)]);
}

Index Network::outputs() const {
  if (!has_classes()) return label_columns;
  return task == Task::kBinary ? 1 : std::ssize(classes);
}

bool Network::has_items_in_and_out() const {
  if (features != outputs() || task == Task::kBinary) return false;
  if (encoding.feature_ids || encoding.output_ids || encoding.hashing != Hashing::kNone) {
    return names_items_alike(encoding, classes);
  }
  std::uint64_t output = 0;
  return std::ranges::all_of(
      classes, [&](const std::string& name) { return whole_number_of(name) == output++; });
}

bool Network::excludes_seen(bool exclude_seen, bool include_seen) const {
  if (exclude_seen && include_seen)
    refuse("--exclude-seen and --include-seen are opposites. Give one.");
  if (exclude_seen) require_items_in_and_out(*this, "--exclude-seen");
  const bool by_default = recommends || (task == Task::kMultilabel && encoding.shares_items());
  return exclude_seen || (by_default && !include_seen && has_items_in_and_out());
}

Objective Network::objective() const {
  return {.loss = loss,
          .huber_delta = huber_delta / encoding.target_units.common_unit(),
          .stated_only = stated_only};
}

Index Network::units() const { return std::accumulate(hidden.begin(), hidden.end(), outputs()); }

std::vector<Tensor> Network::tensors() const {
  std::vector<Tensor> all;
  for (int layer = 0; layer < (tied ? 1 : layers()); ++layer) {
    const bool last = layer + 1 == layers();
    const auto add = [&](Role role, Index rows) {
      Tensor tensor{layer, role, rows, width(layer), static_cast<int>(all.size())};
      tensor.transposed = last && last_layer_transposed;
      tensor.tied = tied;
      tensor.is_bf16 = tensor.is_table() && table_precision == TablePrecision::kBf16;
      if (tensor.transposed) std::swap(tensor.rows, tensor.width);
      all.push_back(tensor);
    };
    add(Role::kWeight, inputs(layer));
    add(Role::kBias, 1);
    if (last || norm == Norm::kNone) continue;
    add(Role::kGamma, 1);
    add(Role::kBeta, 1);
    if (norm != Norm::kBatch) continue;
    add(Role::kMovingMean, 1);
    add(Role::kMovingVariance, 1);
  }
  return all;
}

double Network::parameters() const {
  double count = 0;
  for (const Tensor& tensor : tensors()) count += static_cast<double>(tensor.size());
  return count;
}

void Network::validate() const {
  constexpr Index kWidest = (Index{1} << 31) - 1;
  if (features < 1 || features > kWidest) {
    refuse("a network takes 1 to {} features, not {}.", kWidest, features);
  }
  constexpr std::size_t kDeepest = 1000;
  if (hidden.size() > kDeepest) {
    refuse("--hidden takes up to {} layers, not {}.", kDeepest, hidden.size());
  }
  for (const Index units : hidden) {
    if (units < 1 || units > kWidest) {
      refuse("--hidden takes widths from 1 to {}, not {}.", kWidest, units);
    }
  }
  if (dropout.size() != 1 && (dropout.empty() || dropout.size() != hidden.size())) {
    refuse("--dropout has {} rates for {} hidden layers. Give one for each, or one for all.",
           dropout.size(), hidden.size());
  }
  for (const float rate : dropout) require_share("--dropout", rate);
  require_share("--input-dropout", input_dropout);
  if (tied) validate_tied(*this);
  if (stated_only && task != Task::kRegression)
    refuse("--stated-only is for a regression. Give --task regression, or leave it out.");
  if (log_counts && task != Task::kMultilabel)
    refuse("--log-counts is for recommenders and other multi-label tasks. Leave it out.");
  if (last_layer_transposed && hidden.empty()) {
    refuse("--sampled-softmax needs a hidden layer. Give --hidden a width.");
  }
  if (!has_classes() && (label_columns < 1 || label_columns > kWidest)) {
    refuse("a network has 1 to {} outputs, not {}.", kWidest, label_columns);
  }
  if (has_classes() && (classes.size() < 2 || !all_differ(classes))) {
    refuse("a network needs two or more classes, all different.");
  }
  if (task == Task::kBinary && classes.size() != 2) {
    refuse("a binary task has 2 classes, not {}. Use --task multiclass.", classes.size());
  }
  std::vector<std::string_view> names;
  for (const Loss suited : losses_for(task)) names.push_back(name_of(suited, kLossNames));
  if (std::find(names.begin(), names.end(), name_of(loss, kLossNames)) == names.end()) {
    refuse("--loss {} does not suit a {} task. Use {}, or another --task.",
           name_of(loss, kLossNames), name_of(task, kTaskNames), fmt::join(names, " or "));
  }
  if (!(huber_delta > 0 && std::isfinite(huber_delta))) {
    refuse("--huber-delta must be a finite number above 0, not {}.", huber_delta);
  }
}

Loss default_loss(Task task) { return losses_for(task).front(); }

double total_bytes(const std::vector<Tensor>& tensors) {
  double bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

}  // namespace sparsetrain
