#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/growing_array.hpp"
#include "encoding/id_list.hpp"
#include "io/labels.hpp"

namespace sparsetrain::parsing {

/// A column of ids or labels. Each different text is kept once, since what any of them means, a
/// number or a name, depends on them all.
struct TextColumn {
  explicit TextColumn(const std::string& name) : file(name), positions(name), first_lines(name) {}

  void add(std::string_view text, Index line) {
    append(repeats_last(text) ? last_ : distinct.add(text), line);
  }
  void add_id(std::string_view id, Index line) {
    append(repeats_last(id) ? last_ : distinct.add_id(id), line);
  }

  /// Sorts the texts and hands them over. `positions` then refers to them.
  std::shared_ptr<const IdList> take_ids();

  std::string file;
  std::string_view record_noun = "line";  ///< for messages
  IdList distinct;                        ///< in the order of their first lines
  GrowingArray<std::int32_t> positions;   ///< [rows]
  GrowingArray<Index> first_lines;        ///< [distinct]

 private:
  // Files are often sorted, so that an id repeats the one above.
  bool repeats_last(std::string_view text) const {
    return !positions.empty() && distinct[last_] == text;
  }

  void append(std::int32_t position, Index line) {
    if (position == first_lines.size()) first_lines.push_back(line);
    positions.push_back(last_ = position);
  }

  std::int32_t last_ = 0;
};

struct LabelSpelling {
  Index headings = 0;  ///< The first rows, which are not labels and do not recur.
  bool decimal_commas = false;
  bool allows_lists = false;  ///< so that "3,5" is a name, to be split later
};

/// A number or a class's name for each row. Empty text is no label, as is "NA" among numbers.
Labels single_labels(const TextColumn& column, const LabelSpelling& spelling = {});

/// A row of ones for each list such as "3,7" or "news,sport". The width is `stated_width` if that
/// is not 0.
Labels listed_labels(const TextColumn& column, Index stated_width);

}  // namespace sparsetrain::parsing
