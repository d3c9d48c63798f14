#pragma once

#include <optional>

#include "io/labels.hpp"

// Cells that list several tags or items, such as "art,sport" or "['art', 'sport']".

namespace sparsetrain {

enum class Lists {
  kIfPlain,   ///< They are marked as lists, or punctuation parts them into elements that recur.
  kExpected,  ///< Any comma, bar or semicolon parts them, and so do spaces where the words recur.
  kCertain,   ///< So does any space.
};

/// What parts these different cells, if they are lists.
std::optional<char> list_separator(const IdList& cells, Lists lists);

/// Turns labels that are names into sets of tags.
class TagLists {
 public:
  /// A name among the `known` ones, which may be null, stays whole.
  TagLists(const IdList& names, char separator, const IdList* known);

  /// `labels` have the constructor's names, for their rows or their columns.
  Labels split(const Labels& labels) const;

 private:
  SparseMatrix tags_of_names_;
  std::shared_ptr<const IdList> tags_;
};

}  // namespace sparsetrain
