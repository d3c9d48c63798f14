#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "io/bytes/spill_buffer.hpp"

namespace sparsetrain {

/// The ids that a table's rows carry, in their order. Unlike those of an IdList, they may repeat.
class StoredIds {
 public:
  StoredIds(const std::string& name, bool on_disk) : text_(name), ends_(name) {
    ends_.append(std::array<Index, 1>{0});
    if (!on_disk) return;
    text_.spill();
    ends_.spill();
  }

  void append(std::span<const std::string_view> ids) {
    std::string text;
    std::vector<Index> ends;
    for (const std::string_view id : ids) ends.push_back(text_.size() + std::ssize(text += id));
    text_.append(text);
    ends_.append(ends);
  }

  std::vector<std::string> read(Range rows) const {
    const Array<Index> ends = ends_.read({rows.begin, rows.end + 1});
    const Array<char> text = text_.read({ends[0], ends[rows.size()]});
    std::vector<std::string> ids(rows.size());
    for (Index i = 0; i < rows.size(); ++i)
      ids[i].assign(text.data() + (ends[i] - ends[0]), text.data() + (ends[i + 1] - ends[0]));
    return ids;
  }

 private:
  SpillBuffer<char> text_;
  SpillBuffer<Index> ends_;
};

}  // namespace sparsetrain
