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
void check_served(const TensorFile& file, const Tensor& tensor, const float* values,
                  Checksum& checksum) {
  constexpr Index kCached = 1 << 15;
  for (Index first = 0; first < tensor.size(); first += kCached) {
    const std::span<const float> block(values + first, std::min(kCached, tensor.size() - first));
    file.check_values(tensor, block);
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
    require_memory(sizeof(float) * network.parameters(), file.name() + ": its network",
                   "Map the file, or use a machine with more memory.");
  }

  Checksum checksum;
  for (const Tensor& tensor : tensors) {
    const float* values =
        options.map ? find_mapped(file, tensor) : copy(StoredTensors(file), tensor);
    place(network, tensor, values);
    if (verify) check_served(file, tensor, values, checksum);
  }
  if (verify) record.verify(file.name(), checksum);
}

ServedWeights::ServedWeights(const Network& network, const WeightSource& weights) {
  for (const Tensor& tensor : network.tensors()) place(network, tensor, copy(weights, tensor));
}

void ServedWeights::place(const Network& network, const Tensor& tensor, const float* values) {
  constexpr std::array kByRole{&Layer::weights, &Layer::bias,  &Layer::gamma,
                               &Layer::beta,    &Layer::means, &Layer::variances};
  if (tensor.is_matrix())
    layers_.push_back(
        {.inputs = network.inputs(tensor.layer), .outputs = network.width(tensor.layer)});
  layers_.back().*kByRole[static_cast<int>(tensor.role)] = values;
}

const float* ServedWeights::copy(const WeightSource& weights, const Tensor& tensor) {
  Array<float>& values = copies_.emplace_back(tensor.size());
  weights.read(tensor, 0, values);
  return values.data();
}

const float* ServedWeights::find_mapped(const TensorFile& file, const Tensor& tensor) const {
  const Index begin = place_in_file(file, tensor).begin;
  if (begin % alignof(float) != 0) {
    refuse_file(file.name(), "{} does not start at a multiple of 4 bytes. Open it without mapping.",
                tensor.name());
  }
  return reinterpret_cast<const float*>(mapping_.get() + begin);
}

}  // namespace sparsetrain::serve
