// Eigen's templates get a namespace of their own here. Otherwise the linker could mix these
// processor-specific copies with the library's portable ones.
#define Eigen NativeEigen

#include "benchmarks/kernels/library_products.hpp"

#include <blis.h>
#include <fmt/format.h>

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <cstdlib>

namespace sparsetrain::benchmark {
namespace {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using View = Eigen::Map<const Matrix>;

}  // namespace

void start_libraries() {
#if defined(__AVX512F__)
  // BLIS 0.9 overlooks AVX-512 on AMD's processors, and on Intel's whose model a hypervisor hides.
  setenv("BLIS_ARCH_TYPE", std::to_string(BLIS_ARCH_SKX).c_str(), 0);
#endif
  bli_init();
  bli_thread_set_num_threads(1);
}

void eigen_multiply(const DenseProduct& product) {
  const auto [left, right, values, rows, depth, columns, transposed] = product;
  Eigen::Map<Matrix> result(values, rows, columns);
  if (transposed == Transposed::kLeft) {
    result.noalias() = View(left, depth, rows).transpose() * View(right, depth, columns);
  } else if (transposed == Transposed::kRight) {
    result.noalias() = View(left, rows, depth) * View(right, columns, depth).transpose();
  } else {
    result.noalias() = View(left, rows, depth) * View(right, depth, columns);
  }
}

void blas_multiply(const DenseProduct& product) {
  const auto rows = static_cast<int>(product.rows);
  const auto depth = static_cast<int>(product.depth);
  const auto columns = static_cast<int>(product.columns);
  const bool left = product.transposed == Transposed::kLeft;
  const bool right = product.transposed == Transposed::kRight;
  cblas_sgemm(CblasRowMajor, left ? CblasTrans : CblasNoTrans, right ? CblasTrans : CblasNoTrans,
              rows, columns, depth, 1, product.left, left ? rows : depth, product.right,
              right ? depth : columns, 0, product.result, columns);
}

std::function<void()> eigen_sparse_product(cpu::CsrView lines, const RowTable& right,
                                           float* result) {
  Eigen::SparseMatrix<float, Eigen::RowMajor> left(lines.count, right.rows);
  for (Index line = 0; line < lines.count; ++line) {
    left.startVec(line);
    for (Index k = lines.starts[line]; k < lines.starts[line + 1]; ++k) {
      left.insertBack(line, lines.entries[k].index) = lines.entries[k].value;
    }
  }
  left.finalize();
  return [=] {
    const Eigen::Map<const Matrix, 0, Eigen::OuterStride<>> weights(
        right.weights, right.rows, right.width, Eigen::OuterStride<>(right.stride));
    Eigen::Map<Matrix>(result, left.rows(), right.width).noalias() = left * weights;
  };
}

std::string library_versions() {
  return fmt::format("Eigen {}.{}.{}; BLIS {} for {}", EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION,
                     EIGEN_MINOR_VERSION, bli_info_get_version_str(),
                     bli_arch_string(bli_arch_query_id()));
}

}  // namespace sparsetrain::benchmark
