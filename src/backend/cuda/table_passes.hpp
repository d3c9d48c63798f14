#pragma once

#include <memory>
#include <optional>

#include "backend/backend.hpp"
#include "backend/cuda/sparse_product.hpp"
#include "sparsetrain/options.hpp"

namespace sparsetrain::cuda {

/// The first layer's product and gradient, by the gather kernels or by cuSPARSE.
class TablePasses {
 public:
  TablePasses(const Queue& queue, SparseKernels kernels);

  /// `batch` is whichever is current. It and the network outlive the pass.
  void begin_pass(const NetworkView& network, const Pass& pass, const Batch& batch);

  /// A sharded table's sums go to NetworkView::table_sums, and not to `outputs`.
  void forward(Outputs outputs) const;

  void gradients(Sink sink, Measuring measuring);

 private:
  const RowTable& table() const { return network_->table(); }

  /// cuSPARSE does not multiply floats by bf16.
  bool uses_cusparse() const { return rows_product_ && !table().is_bf16; }
  CsrView lines() const { return table().is_sharded() ? batch_->all_rows() : batch_->shard(); }

  const Queue& queue_;
  std::unique_ptr<SparseProduct> rows_product_;
  std::unique_ptr<SparseProduct> columns_product_;
  const NetworkView* network_ = nullptr;
  const Batch* batch_ = nullptr;
  bool training_ = false;
  Index mean_length_ = 0;  ///< of the rows that it gathers

  DeviceBuffer memory_;
  float* chunk_sums_ = nullptr;
  std::optional<TableGradients> measured_;  ///< Its sums serve the update that follows.
};

}  // namespace sparsetrain::cuda
