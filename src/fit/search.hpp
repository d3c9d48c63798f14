#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fit/fit_task.hpp"

namespace sparsetrain {

/// Proposes the trials of --tune. It moves one option at a time along a ladder of values, and goes
/// on in a direction that helps. Where no such move is left, it moves two at random.
class Search {
 public:
  /// The `first` trial was made with the `given` options and these `choices`.
  Search(const AllOptions& given, Settings choices, const History& first);

  /// What the trials are compared by.
  const Monitor& monitor() const { return monitor_; }
  double score_of(const History& trial) const;  ///< NaN unless it has ended

  /// The flags of the next trial, or nothing if the search is over.
  std::optional<Settings> propose();

  /// Of the trial that was last proposed: NaN if it failed. Returns whether it is the best so far.
  bool report(double score);

 private:
  struct Ladder {
    std::string name;
    std::vector<std::string> values;
  };
  using Point = std::vector<Index>;  ///< a rung of each ladder

  void add_tied_ladders(const std::function<bool(const std::string&)>& is_open, bool is_fresh);
  void start_from(const History& first);
  void add_ladder(std::string name, std::vector<std::string> values, const std::string& start);
  bool try_moves(const std::vector<Index>& moves);
  Settings flags_at(const Point& point) const;

  Monitor monitor_;
  Settings choices_;
  std::uint64_t seed_;
  std::vector<Ladder> ladders_;
  std::set<Point> tried_;
  Point best_;
  double least_badness_ = INFINITY;
  Point proposed_;
  std::vector<Index> opening_;  ///< moves to make together, before any others
  Index move_ = 0;              ///< twice a ladder's number, plus 1 to go down it
};

}  // namespace sparsetrain
