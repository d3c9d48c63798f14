#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// The users' names for rows, columns or classes, all different, each with its position. It may
/// hold a hundred million, so they share one block of text.
class IdList {
 public:
  static constexpr std::int32_t kUnknown = -1;

  /// From ids that each end in a 0 byte. Empty if one does not, or two are the same.
  static std::optional<IdList> from_terminated(std::string bytes);

  Index size() const { return static_cast<Index>(ends_.size()); }
  std::string_view operator[](Index position) const;

  /// The position of this very text, at the end if it is new.
  std::int32_t add(std::string_view text) { return add(text, false); }

  /// The same, but any spelling of a plain_id() stands for the first that was added.
  std::int32_t add_id(std::string_view id) { return add(id, true); }

  /// Its position, or else that of another spelling, or kUnknown. Allocates nothing, and is safe
  /// from any number of threads.
  std::int32_t find(std::string_view id) const;

  /// Puts the ids in order, as numbers if all are numbers and otherwise by their bytes. Returns the
  /// new position of each.
  std::vector<std::int32_t> sort();

  // What a model file keeps.
  const std::string& text() const { return text_; }
  const std::vector<Index>& ends() const { return ends_; }

  bool operator==(const IdList& other) const {
    return text_ == other.text_ && ends_ == other.ends_;
  }

 private:
  std::int32_t add(std::string_view id, bool any_spelling);

  /// The slot that holds its position, or the free one where it belongs.
  std::size_t slot_for(std::string_view id, bool any_spelling) const;

  /// Makes a table of `count` slots, a power of 2. Returns whether all ids differ.
  bool fill_slots(std::size_t count);
  void grow_slots();

  std::string text_;
  std::vector<Index> ends_;
  std::vector<std::int32_t> slots_;  ///< an open-addressed table of positions
};

/// Null for no names.
std::shared_ptr<const IdList> id_list_of(std::span<const std::string> names);

/// 520 for 520.0, which is how a data frame writes whole numbers once their column has a gap. Any
/// other id stays as it is.
std::string_view plain_id(std::string_view id);

/// Empty, or what a database or a data frame writes for no value, such as NULL.
bool is_missing_id(std::string_view id);
inline constexpr std::array<std::string_view, 10> kMissingIds{"NULL", "null", "NA",  "N/A",  "#N/A",
                                                              "<NA>", "NaN",  "nan", "None", "\\N"};

/// The number that an id spells, from 0 to 2^64 - 1, with no sign or leading zero.
std::optional<std::uint64_t> whole_number_of(std::string_view id);

/// The column that --hash-features gives an id. Text that spells a whole number goes where that
/// number does. Models depend on these staying as they are.
std::int32_t hashed_column(std::uint64_t id, Index columns);
std::int32_t hashed_column(std::string_view id, Index columns);

}  // namespace sparsetrain
