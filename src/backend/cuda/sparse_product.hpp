#pragma once

#include <cusparse.h>

#include "backend/cuda/queue.hpp"

namespace sparsetrain::cuda {

/// Sparse lines times a dense matrix by cuSPARSE, in a form that a graph can replay: the count of
/// non-zeros is a host argument there, so every batch is padded to the same one.
class SparseProduct {
 public:
  explicit SparseProduct(const Queue& queue);

  /// For up to `lines` lines with `capacity` entries in all, times `dense`'s weights.
  void plan(std::int32_t lines, std::int32_t capacity, const RowTable& dense);

  /// Queues the product, and returns where it will be: [lines, dense.width].
  const float* multiply(const CsrView& lines) const;

 private:
  template <class Call, class Last>
  void call(Call function, Last last) const;

  Launch launch_;
  DeviceBuffer arrays_;
  DeviceBuffer workspace_;
  FixedCsr csr_{};
  float* result_ = nullptr;
  Owner<cusparseHandle_t, cusparseDestroy> handle_;
  Owner<cusparseSpMatDescr_t, cusparseDestroySpMat> sparse_;
  Owner<cusparseDnMatDescr_t, cusparseDestroyDnMat> dense_;
  Owner<cusparseDnMatDescr_t, cusparseDestroyDnMat> product_;
};

}  // namespace sparsetrain::cuda
