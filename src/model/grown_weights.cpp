#include "model/grown_weights.hpp"

#include <algorithm>

namespace sparsetrain {

GrownWeights::GrownWeights(std::unique_ptr<WeightSource> saved, const Network& saved_network,
                           std::vector<Index> origins, std::shared_ptr<const WeightSource> fresh)
    : saved_(std::move(saved)),
      saved_tensors_(saved_network.tensors()),
      origins_(std::move(origins)),
      fresh_(std::move(fresh)) {
  for (Index output = 0; output < saved_network.outputs(); ++output) {
    outputs_move_ = outputs_move_ || origins_[output] != output;
  }
}

void GrownWeights::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  const Tensor saved = saved_tensors_[tensor.position].in(tensor.slot);
  if (saved.transposed != tensor.transposed || (tensor.transposed && outputs_move_)) {
    return read_last_layer(tensor, saved, first_row, values);
  }
  const Index rows =
      std::clamp<Index>(saved.rows - first_row, 0, std::ssize(values) / tensor.width);
  if (rows == 0) return read_new(tensor, first_row, values);
  if (saved.width == tensor.width) {
    saved_->read(saved, first_row, values.first(rows * tensor.width));
    return read_new(tensor, first_row + rows, values.subspan(rows * tensor.width));
  }
  std::vector<float> narrow(rows * saved.width);
  saved_->read(saved, first_row, narrow);
  read_new(tensor, first_row, values);
  for (Index row = 0; row < rows; ++row) {
    for (Index output = 0; output < tensor.width; ++output) {
      if (origins_[output] < 0) continue;
      values[row * tensor.width + output] = narrow[row * saved.width + origins_[output]];
    }
  }
}

void GrownWeights::read_new(const Tensor& tensor, Index first_row, std::span<float> values) const {
  if (values.empty()) return;
  if (tensor.slot == Slot::kValue || tensor.slot == Slot::kRaw) {
    fresh_->read(tensor.in(Slot::kValue), first_row, values);
  } else {
    std::fill(values.begin(), values.end(), 0.0F);
  }
}

// Such a layer follows a hidden one, so it has the saved layer's inputs.
void GrownWeights::read_last_layer(const Tensor& tensor, const Tensor& saved, Index first_row,
                                   std::span<float> values) const {
  const Array<float>& from = whole(saved);
  if (tensor.size() > saved.size()) read_new(tensor, first_row, values);
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Index row = first_row + i / tensor.width;
    const Index column = i % tensor.width;
    const Index input = tensor.transposed ? column : row;
    const Index output = origins_[tensor.transposed ? row : column];
    if (output < 0) continue;
    values[i] =
        from[saved.transposed ? output * saved.width + input : input * saved.width + output];
  }
}

// A row of the one way round takes a number from every row of the other.
const Array<float>& GrownWeights::whole(const Tensor& saved) const {
  const std::scoped_lock lock(mutex_);
  Array<float>& values = wholes_[saved.name()];
  if (values.empty()) {
    Array<float> all(saved.size());
    saved_->read(saved, 0, all);
    values = std::move(all);
  }
  return values;
}

}  // namespace sparsetrain
