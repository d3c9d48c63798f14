#include "model/weights.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/math/scalar.hpp"
#include "sparsetrain/errors.hpp"

namespace sparsetrain {
namespace {

/// Fills `weights`, each with the draw `uniform(i, twin)` turned into the initializer's
/// distribution. Only the untruncated normal takes the second draw, with `twin` set.
template <class Uniform>
void draw_weights(Initializer initializer, Index inputs, Index outputs, std::span<float> weights,
                  const Uniform& uniform) {
  const auto fill = [&](const auto& weight) {
    const auto count = static_cast<std::uint32_t>(weights.size());
    for (std::uint32_t i = 0; i < count; ++i) weights[i] = weight(i, uniform(i, false));
  };
  const bool he = initializer == Initializer::kHeNormal || initializer == Initializer::kHeUniform;
  const double variance = 2.0 / static_cast<double>(he ? inputs : inputs + outputs);
  if (initializer == Initializer::kNormal) {
    fill([&](std::uint32_t i, float draw) {
      return 0.05F * std::sqrt(-2 * std::log(1 - draw)) *
             std::cos(2 * std::numbers::pi_v<float> * uniform(i, true));
    });
  } else if (initializer == Initializer::kHeUniform || initializer == Initializer::kGlorotUniform) {
    const auto limit = static_cast<float>(std::sqrt(3 * variance));
    fill([=](std::uint32_t, float draw) { return limit * (2 * draw - 1); });
  } else {
    // Keras widens the normal so that the variance holds after the truncation.
    constexpr double kTruncatedDeviation = 0.8796256610342398;
    const auto deviation = static_cast<float>(std::sqrt(variance) / kTruncatedDeviation);
    fill([=](std::uint32_t, float draw) { return deviation * scalar::truncated_normal(draw); });
  }
}

Ownership ownership_of(const Tensor& tensor, Ownership of_table) {
  return tensor.is_table() ? of_table : Ownership{};
}

}  // namespace

void for_each_block(const std::vector<Tensor>& tensors, const WeightSource& source,
                    const BlockVisitor& visit, Ownership share) {
  constexpr Index kBlockFloats = 1 << 20;
  Array<float> buffer;
  for (const Tensor& tensor : tensors) {
    const Index all_rows = ownership_of(tensor, share).slots_below(tensor.rows);
    const Index block_rows = std::min(divide_up(kBlockFloats, tensor.width), all_rows);
    buffer.reserve(block_rows * tensor.width);
    for (Index first = 0; first < all_rows; first += block_rows) {
      const Index rows = std::min(block_rows, all_rows - first);
      const std::span<float> values(buffer.data(), rows * tensor.width);
      source.read_share(tensor, ownership_of(tensor, share), first, values);
      visit(tensor, first, values);
    }
  }
}

void place_rows(Ownership ownership, Range slots, std::span<const float> share, Index first_row,
                std::span<float> rows) {
  for (Index i = 0; i < slots.size(); ++i) {
    const Index width = std::ssize(share) / slots.size();
    std::copy_n(&share[i * width], width,
                &rows[(ownership.id(slots.begin + i) - first_row) * width]);
  }
}

void WeightSource::read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                              std::span<float> values) const {
  if (ownership.owners == 1) return read(tensor, first_slot, values);
  // One read of the rows in between as well costs less than a read for each short row.
  const Index width = tensor.width;
  const Index slots = std::ssize(values) / width;
  const Index block_slots = divide_up(1 << 14, width * ownership.owners);
  const auto floats_over = [&](Index count) {
    return ((count - 1) * ownership.owners + 1) * width;
  };
  std::vector<float> block(floats_over(block_slots));
  for (Index first = 0; first < slots; first += block_slots) {
    const Index count = std::min(block_slots, slots - first);
    read(tensor, ownership.id(first_slot + first), std::span(block).first(floats_over(count)));
    for (Index i = 0; i < count; ++i) {
      std::copy_n(&block[i * ownership.owners * width], width, &values[(first + i) * width]);
    }
  }
}

void InitialWeights::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  read_share(tensor, {}, first_row, values);
}

void InitialWeights::read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                                std::span<float> values) const {
  if (tensor.role == Role::kBias && tensor.layer == output_bias_.layer &&
      !output_bias_.values.empty()) {
    std::copy_n(output_bias_.values.begin() + first_slot, values.size(), values.begin());
    return;
  }
  // A vector of zeros has no direction, so all of a tied model's are drawn: its bias too.
  if (!tensor.is_matrix() && !tensor.tied) {
    const bool scales = tensor.role == Role::kGamma || tensor.role == Role::kMovingVariance;
    std::fill(values.begin(), values.end(), scales ? 1.0F : 0.0F);
    return;
  }
  const bool is_auto = initializer_ == Initializer::kAuto && !tensor.tied;
  const Initializer initializer = is_auto ? Initializer::kHeNormal
                                  : initializer_ == Initializer::kAuto || !tensor.is_matrix()
                                      ? Initializer::kNormal
                                      : initializer_;
  // He's variance suits a row that has all its features. With few of them it makes outputs large.
  constexpr Index kFewestInputs = 1024;
  const Index inputs =
      is_auto && tensor.is_table() ? std::max(tensor.rows, kFewestInputs) : tensor.rows;
  const auto starts_at_zero = [&](Index feature) {
    return is_auto && tensor.is_table() &&
           (output_bias_.layer == 0 || (!trained_features_.empty() && !trained_features_[feature]));
  };
  const std::uint64_t layer_key =
      subkey(stream_key(seed_, Stream::kInitial), tensor.is_matrix() ? tensor.layer : 1);
  for (Index row = 0; row < std::ssize(values) / tensor.width; ++row) {
    const Index id = ownership.id(first_slot + row);
    const std::span<float> weights = values.subspan(row * tensor.width, tensor.width);
    if (starts_at_zero(id)) {
      std::ranges::fill(weights, 0.0F);
    } else if (tensor.transposed) {
      draw_weights(initializer, tensor.width, tensor.rows, weights, [=](Index input, bool twin) {
        const std::uint64_t key = subkey(layer_key, input);
        return scalar::uniform(twin ? ~key : key, static_cast<std::uint32_t>(id));
      });
    } else {
      draw_weights(initializer, inputs, tensor.width, weights,
                   [key = subkey(layer_key, id)](std::uint32_t unit, bool twin) {
                     return scalar::uniform(twin ? ~key : key, unit);
                   });
    }
  }
}

StoredWeights::StoredWeights(Network network, const WeightSource& source, Ownership share)
    : network_(std::move(network)), share_(share) {
  for (const Tensor& tensor : network_.tensors()) {
    const Index size = ownership_of(tensor, share_).slots_below(tensor.rows) * tensor.width;
    tensors_.emplace_back(tensor.is_bf16 ? 0 : size);
    if (tensor.is_bf16) bf16_table_ = Array<Bf16>(size);
  }
  copy_from(source);
}

void StoredWeights::copy_from(const WeightSource& source) {
  for (const Tensor& tensor : network_.tensors()) {
    const auto keep = [&](const Tensor&, Index first_slot, std::span<const float> values) {
      narrow_all(values, bf16_table_.data() + first_slot * tensor.width);
    };
    tensor.is_bf16
        ? for_each_block({tensor}, source, keep, share_)
        : source.read_share(tensor, ownership_of(tensor, share_), 0, tensors_[tensor.position]);
  }
}

void StoredWeights::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  read_share(tensor, {}, first_row, values);
}

void StoredWeights::read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                               std::span<float> values) const {
  const Ownership held = ownership_of(tensor, share_);
  if (held.owners != ownership.owners || held.rank != ownership.rank) {
    if (held.owners > 1) throw Error("this rank has only its own share of the first layer.");
    return WeightSource::read_share(tensor, ownership, first_slot, values);
  }
  const Index first = first_slot * tensor.width;
  if (tensor.is_table() && !bf16_table_.empty())
    return widen_all<Bf16>({bf16_table_.data() + first, values.size()}, values.data());
  std::copy_n(tensors_[tensor.position].data() + first, values.size(), values.begin());
}

}  // namespace sparsetrain
