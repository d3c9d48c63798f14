#include "serve/served_weights.hpp"

#include <array>

#include "base/errors.hpp"
#include "base/machine.hpp"

namespace sparsetrain::serve {
namespace {

Range place_in_file(const TensorFile& file, const Tensor& tensor) {
  const SafetensorsHeader::Entry& entry = file.entry(tensor.name());
  const Index begin = file.header().data_start + entry.offset;
  return {begin, begin + entry.bytes};
}

// It looks at what will be served, which a second read of the file might not give.
template <class Cell>
void check_served(const TensorFile& file, const Tensor& tensor, const Cell* cells,
                  Checksum& checksum) {
  constexpr Index kCached = 1 << 15;
  std::vector<float> values;
  for (Index first = 0; first < tensor.size(); first += kCached) {
    const std::span<const Cell> block(cells + first, std::min(kCached, tensor.size() - first));
    values.resize(block.size());
    widen_all(block, values.data());
    file.check_values(tensor, values);
    checksum.add(block);
  }
}

}  // namespace

ServedWeights::ServedWeights(const TensorFile& file, const ModelRecord& record,
                             const OpenOptions& options) {
  const Network& network = record.network;
  const std::vector<Tensor> tensors = network.tensors();
  for (const Tensor& tensor : tensors) file.check_shape(tensor, tensor.name());
  const bool verify = options.verify.value_or(!options.map);
  if (options.map) {
    mapping_ = file.input().map(verify || (network.tied && !options.index)
                                    ? Range{}
                                    : place_in_file(file, tensors.front()));
  } else {
    require_memory(total_bytes(tensors), file.name() + ": its network",
                   "Map the file, or use a machine with more memory.");
  }

  Checksum checksum;
  for (const Tensor& tensor : tensors) {
    const void* values =
        options.map ? find_mapped(file, tensor) : copy(StoredTensors(file), tensor);
    place(network, tensor, values);
    if (!verify) continue;
    with_cell_type(tensor.is_bf16, [&]<class Cell>(Cell) {
      check_served(file, tensor, static_cast<const Cell*>(values), checksum);
    });
  }
  if (verify) record.verify(file.name(), checksum);
}

ServedWeights::ServedWeights(const Network& network, const WeightSource& weights) {
  for (const Tensor& tensor : network.tensors()) place(network, tensor, copy(weights, tensor));
}

void ServedWeights::place(const Network& network, const Tensor& tensor, const void* values) {
  constexpr std::array kVectors{&Layer::bias, &Layer::gamma, &Layer::beta, &Layer::means,
                                &Layer::variances};
  if (tensor.is_matrix()) {
    layers_.push_back({.weights = values,
                       .inputs = network.inputs(tensor.layer),
                       .outputs = network.width(tensor.layer),
                       .is_bf16 = tensor.is_bf16});
  } else {
    layers_.back().*kVectors[static_cast<int>(tensor.role) - static_cast<int>(Role::kBias)] =
        static_cast<const float*>(values);
  }
}

const void* ServedWeights::copy(const WeightSource& weights, const Tensor& tensor) {
  if (tensor.is_bf16) {
    bf16_table_ = Array<Bf16>(tensor.size());
    for_each_block({tensor}, weights,
                   [&](const Tensor&, Index first_row, std::span<const float> values) {
                     narrow_all(values, bf16_table_.data() + first_row * tensor.width);
                   });
    return bf16_table_.data();
  }
  Array<float>& values = copies_.emplace_back(tensor.size());
  weights.read(tensor, 0, values);
  return values.data();
}

const void* ServedWeights::find_mapped(const TensorFile& file, const Tensor& tensor) const {
  const Index begin = place_in_file(file, tensor).begin;
  if (begin % tensor.cell_bytes() != 0) {
    refuse_file(file.name(),
                "{} does not start at a multiple of {} bytes. Open it without mapping.",
                tensor.name(), tensor.cell_bytes());
  }
  return mapping_.get() + begin;
}

}  // namespace sparsetrain::serve
