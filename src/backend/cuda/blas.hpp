#pragma once

#include <cublas_v2.h>

#include "backend/cuda/queue.hpp"

namespace sparsetrain::cuda {

/// Products of row-major matrices by cuBLAS. Sums and results are float32.
class Blas {
 public:
  struct Operand {
    const void* data;
    Index stride;
    bool is_transposed = false;  ///< Stored as its transpose.

    Operand transposed(bool whether = true) const {
      return {data, stride, is_transposed != whether};
    }
  };

  /// Products on different streams need a Blas each, for its workspace.
  Blas(const Queue& queue, cudaStream_t stream);

  /// How operands that are rounded to a precision are best stored and multiplied on this GPU.
  Precision format_for(Precision precision) const;

  /// c [rows, columns], unpadded = a [rows, depth] times b [depth, columns], both in the format.
  void multiply(Precision format, Operand a, Operand b, float* c, Index rows, Index columns,
                Index depth) const;

 private:
  int compute_major_;
  DeviceBuffer workspace_;
  Owner<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace sparsetrain::cuda
