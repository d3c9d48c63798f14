#pragma once

#include <memory>
#include <vector>

#include "base/array.hpp"
#include "kernels/serve/kernels.hpp"
#include "model/model_file.hpp"
#include "sparsetrain/predictor.hpp"

namespace sparsetrain::serve {

/// A model's layers, in memory of their own or in its mapped file.
class ServedWeights {
 public:
  /// Throws an InputError.
  ServedWeights(const TensorFile& file, const ModelRecord& record, const OpenOptions& options);
  ServedWeights(const Network& network, const WeightSource& weights);

  const std::vector<Layer>& layers() const { return layers_; }

 private:
  void place(const Network& network, const Tensor& tensor, const void* values);
  const void* copy(const WeightSource& weights, const Tensor& tensor);
  const void* find_mapped(const TensorFile& file, const Tensor& tensor) const;

  std::vector<Array<float>> copies_;
  Array<Bf16> bf16_table_;
  std::shared_ptr<const std::byte> mapping_;
  std::vector<Layer> layers_;
};

}  // namespace sparsetrain::serve
