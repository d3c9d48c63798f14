#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace sparsetrain {

/// The 64-bit XXH3 of all that is added.
class Checksum {
 public:
  Checksum();
  ~Checksum();

  template <class Values>
  Checksum& add(const Values& values) {
    add_bytes(std::as_bytes(std::span(values)));
    return *this;
  }

  /// Always of the same length.
  std::string text() const;

 private:
  struct State;
  void add_bytes(std::span<const std::byte> bytes);

  std::unique_ptr<State> state_;
};

/// The same as a number, for one short piece.
std::uint64_t hash_of(std::span<const std::byte> bytes);

/// For a SparseMatrix.
template <class Matrix>
void add_matrix(Checksum& checksum, const Matrix& matrix) {
  checksum.add(std::span(matrix.offsets).first(matrix.rows + 1))
      .add(std::span(matrix.indices).first(matrix.nonzeros()))
      .add(std::span(matrix.values).first(matrix.nonzeros()));
}

}  // namespace sparsetrain
