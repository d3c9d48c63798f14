#include "backend/cuda/blas.hpp"

#include "base/errors.hpp"

namespace sparsetrain::cuda {
namespace {

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  check(cudaGetLastError());  // An earlier kernel's fault is the likelier cause.
  fail("cuBLAS: {}. Check the GPU with nvidia-smi, or use --device cpu.",
       cublasGetStatusString(status));
}

}  // namespace

Blas::Blas(const Queue& queue, cudaStream_t stream) : compute_major_(queue.compute_major()) {
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle));
  handle_.reset(handle);
  // Setting the stream discards the workspace, and without one a graph would allocate.
  check_blas(cublasSetStream(handle, stream));
  const Index bytes = Index{compute_major_ >= 9 ? 32 : 4} << 20;
  check_blas(cublasSetWorkspace(handle, workspace_.reserve(bytes), bytes));
}

// Turing's tensor cores take fp16 alone. Rounded values have the same products in float32.
Precision Blas::format_for(Precision precision) const {
  return compute_major_ >= 8 || precision == Precision::kFp16 ? precision : Precision::kFp32;
}

// cuBLAS is column-major, where the same memory holds each matrix's transpose: c' = b' a'. It takes
// tensor cores unasked wherever the types allow them, at any size and alignment.
void Blas::multiply(Precision format, Operand a, Operand b, float* c, Index rows, Index columns,
                    Index depth) const {
  const cudaDataType type = format == Precision::kBf16   ? CUDA_R_16BF
                            : format == Precision::kFp16 ? CUDA_R_16F
                                                         : CUDA_R_32F;
  const cublasComputeType_t compute =
      format == Precision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const auto operation = [](Operand x) { return x.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto n = static_cast<int>(columns);
  const float one = 1;
  const float zero = 0;
  check_blas(cublasGemmEx(handle_.get(), operation(b), operation(a), n, static_cast<int>(rows),
                          static_cast<int>(depth), &one, b.data, type, static_cast<int>(b.stride),
                          a.data, type, static_cast<int>(a.stride), &zero, c, CUDA_R_32F, n,
                          compute, CUBLAS_GEMM_DEFAULT));
}

}  // namespace sparsetrain::cuda
