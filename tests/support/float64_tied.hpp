#pragma once

#include "reference/reference.hpp"

// A tied model in plain float64, from its definition.

namespace sparsetrain::testing {

struct TiedTrace {
  Index users = 0;
  double loss = 0;  ///< their mean
  reference::Inputs inputs{};
  reference::Tensors gradients{};
};

/// Of one of TiedBatches' batches.
TiedTrace run_tied_batch(const Network& network, const reference::Tensors& parameters,
                         const Batches& batch);

/// The untied network that gives a tied one's logits for all items, once its hidden layer's outputs
/// are replaced by the users' vectors.
class UntiedTwin {
 public:
  UntiedTwin(Network tied, const reference::Tensors& parameters);

  reference::Trace score(const Examples& examples, std::span<const std::int32_t> rows) const;

 private:
  Network network_;
  reference::Tensors parameters_;
};

}  // namespace sparsetrain::testing
