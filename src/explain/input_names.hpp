#pragma once

#include <string>
#include <vector>

#include "explain/excerpt.hpp"

namespace sparsetrain {

/// Ties an Excerpt's features to the inputs that the user knows: a table's columns, or features.
class InputNames {
 public:
  InputNames(const Network& whole, const Excerpt& excerpt, bool by_feature);

  Index count() const { return std::ssize(names_); }
  const std::string& name(Index input) const { return names_[input]; }
  Index input_of(Index feature) const { return inputs_[feature]; }

  /// What a row has in one input, in the user's terms. A table's number is known as far as its
  /// knots tell it.
  std::string value(Index input, const SparseMatrix& features, Index row) const;

 private:
  const Network& whole_;
  const Excerpt& excerpt_;
  bool by_column_;
  std::vector<std::string> names_;
  std::vector<Index> inputs_;
};

}  // namespace sparsetrain
