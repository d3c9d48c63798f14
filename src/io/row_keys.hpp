#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "io/bytes/spill_buffer.hpp"
#include "io/file_contents.hpp"
#include "kernels/math/random_keys.hpp"

namespace sparsetrain {

/// The group and the time of each of a data set's rows, by which it is split and scored.
class RowKeys {
 public:
  RowKeys(const std::string& name, bool on_disk) : groups_(name), times_(name), on_disk_(on_disk) {}

  /// Moves them out of the data set's next piece.
  void take_from(FileContents& piece) {
    // A row without a group is one of its own.
    for (Index i = 0; i < std::ssize(piece.groups); ++i) {
      if (piece.groups[i] == kNoGroup) piece.groups[i] = scramble(rows_ + i);
    }
    rows_ += piece.matrix.rows;
    append(groups_, std::exchange(piece.groups, {}));
    append(times_, std::exchange(piece.times, {}));
  }

  // Each is null unless all rows have one.
  const SpillBuffer<std::uint64_t>* groups() const {
    return groups_.size() == rows_ ? &groups_ : nullptr;
  }
  const SpillBuffer<double>* times() const { return times_.size() == rows_ ? &times_ : nullptr; }

 private:
  template <class T>
  void append(SpillBuffer<T>& all, const std::vector<T>& more) {
    if (more.empty()) return;
    if (on_disk_) all.spill();
    all.append(more);
  }

  SpillBuffer<std::uint64_t> groups_;
  SpillBuffer<double> times_;
  bool on_disk_;
  Index rows_ = 0;
};

}  // namespace sparsetrain
