#pragma once

#include <functional>
#include <string>

#include "kernels/cpu/kernels.hpp"

// The products that the kernels are timed beside, each on one thread.

namespace sparsetrain::benchmark {

enum class Transposed { kNeither, kLeft, kRight };

/// result [rows, columns] = left [rows, depth] times right [depth, columns].
struct DenseProduct {
  const float* left;
  const float* right;
  float* result;
  Index rows;
  Index depth;
  Index columns;
  Transposed transposed;  ///< which operand is stored so
};

/// Comes before the other calls, and before any thread starts.
void start_libraries();

void eigen_multiply(const DenseProduct& product);
void blas_multiply(const DenseProduct& product);

/// Copies the lines into Eigen's form. The call that it returns multiplies them by the weights.
std::function<void()> eigen_sparse_product(cpu::CsrView lines, const RowTable& right,
                                           float* result);

std::string library_versions();

}  // namespace sparsetrain::benchmark
