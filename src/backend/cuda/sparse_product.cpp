#include "backend/cuda/sparse_product.hpp"

#include "base/errors.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain::cuda {
namespace {

void check_sparse(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  check(cudaGetLastError());
  fail("cuSPARSE: {}. Use --sparse-kernels gather.", cusparseGetErrorString(status));
}

cusparseDnMatDescr_t describe(float* values, Index rows, Index width, Index stride) {
  cusparseDnMatDescr_t matrix = nullptr;
  check_sparse(
      cusparseCreateDnMat(&matrix, rows, width, stride, values, CUDA_R_32F, CUSPARSE_ORDER_ROW));
  return matrix;
}

}  // namespace

SparseProduct::SparseProduct(const Queue& queue) : launch_(queue.launch()) {
  cusparseHandle_t handle = nullptr;
  check_sparse(cusparseCreate(&handle));
  handle_.reset(handle);
  check_sparse(cusparseSetStream(handle, queue.stream()));
}

// Of the CSR algorithms, only the third gives the same bits on every run.
template <class Call, class Last>
void SparseProduct::call(Call function, Last last) const {
  const float one = 1;
  const float zero = 0;
  check_sparse(function(handle_.get(), CUSPARSE_OPERATION_NON_TRANSPOSE,
                        CUSPARSE_OPERATION_NON_TRANSPOSE, &one, sparse_.get(), dense_.get(), &zero,
                        product_.get(), CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG3, last));
}

void SparseProduct::plan(std::int32_t lines, std::int32_t capacity, const RowTable& dense) {
  const Index rows = lines + divide_up(capacity, dense.rows);
  if (rows > kLargestDimension) refuse("this batch is too large for cuSPARSE. Lower --batch-size.");
  csr_ = {static_cast<std::int32_t>(rows), static_cast<std::int32_t>(dense.rows), capacity};
  lay_out_in(arrays_, [&](Arena& arena) {
    arena.take(csr_.offsets, rows + 1);
    arena.take(csr_.indices, capacity);
    arena.take(csr_.values, capacity);
    arena.take(result_, rows * dense.width);
  });
  // Whether the size query reads the offsets is not documented, so they are never left unset.
  check(cudaMemsetAsync(csr_.offsets, 0, bytes_of<std::int32_t>(rows + 1), launch_.stream));

  cusparseSpMatDescr_t sparse = nullptr;
  check_sparse(cusparseCreateCsr(&sparse, rows, dense.rows, capacity, csr_.offsets, csr_.indices,
                                 csr_.values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                                 CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
  sparse_.reset(sparse);
  dense_.reset(describe(dense.weights, dense.rows, dense.width, dense.stride));
  product_.reset(describe(result_, rows, dense.width, dense.width));
  std::size_t bytes = 0;
  call(cusparseSpMM_bufferSize, &bytes);
  workspace_.reserve(static_cast<Index>(bytes));
}

const float* SparseProduct::multiply(const CsrView& lines) const {
  check(pad_to_csr(launch_, lines, csr_));
  call(cusparseSpMM, workspace_.data());
  return result_;
}

}  // namespace sparsetrain::cuda
