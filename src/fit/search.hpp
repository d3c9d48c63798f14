#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "distributed/agreement.hpp"
#include "sparsetrain/option_table.hpp"

namespace sparsetrain {

/// Proposes the trials of --tune. It moves one option at a time along a ladder of values, and goes
/// on in a direction that helps. Where no such move is left, it moves two at random.
class Search {
 public:
  /// The first trial was made with the `given` options and these `choices`, and was so bad.
  Search(const AllOptions& given, Settings choices, double badness);

  /// The flags of the next trial, or nothing if the search is over.
  std::optional<Settings> propose();

  /// Of the trial that was last proposed: NaN if it failed. Returns whether it is the best so far.
  bool report(double badness);

 private:
  struct Ladder {
    std::string name;
    std::vector<std::string> values;
  };
  using Point = std::vector<Index>;  ///< a rung of each ladder

  void add_ladder(std::string name, std::vector<std::string> values, const std::string& start);
  bool try_moves(const std::vector<Index>& moves);
  Settings flags_at(const Point& point) const;

  Settings choices_;
  std::uint64_t seed_;
  std::vector<Ladder> ladders_;
  std::set<Point> tried_;
  Point best_;
  double least_badness_;
  Point proposed_;
  Index move_ = 0;  ///< twice a ladder's number, plus 1 to go down it
};

}  // namespace sparsetrain
