#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "encoding/id_list.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// The ids of several parts. Each has a number as it first occurs, and at the end a sorted place.
class JoinedIds {
 public:
  std::int32_t add(std::string_view name) { return ids_->add(name); }

  /// Returns the number of each. Names of classes, unlike ids, differ by any spelling.
  std::vector<std::int32_t> add(const IdList& ids, bool are_classes = false);

  /// Nothing may be added after it.
  void sort() { places_ = ids_->sort(); }
  std::int32_t place_of(Index number) const { return places_[number]; }
  bool came_sorted() const { return std::ranges::is_sorted(places_); }
  std::shared_ptr<const IdList> sorted() const { return ids_; }

 private:
  std::shared_ptr<IdList> ids_ = std::make_shared<IdList>();
  std::vector<std::int32_t> places_;
};

/// The ids of the rows of several parts, where the same row may go on in another part.
class JoinedRowIds {
 public:
  /// The rows of all parts together: one that lies in two parts counts twice.
  Index rows() const { return std::ssize(numbers_); }

  void add(const IdList& ids);

  void sort() { ids_.sort(); }
  bool came_sorted() const { return ids_.came_sorted(); }
  std::int32_t place_of_row(Index row) const { return ids_.place_of(numbers_[row]); }
  std::shared_ptr<const IdList> sorted() const { return ids_.sorted(); }

  /// Puts the rows in the order of their ids, and sums those that have the same.
  SparseMatrix gather(const std::string& name, SparseMatrix matrix) const;

 private:
  JoinedIds ids_;
  std::vector<std::int32_t> numbers_;
};

}  // namespace sparsetrain
