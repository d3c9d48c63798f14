#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "sparsetrain/sparsetrain.hpp"

namespace sparsetrain::command {

/// What a command has had to say, for its JSON.
struct Remarks {
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Messages and progress, on standard error.
class Console {
 public:
  explicit Console(bool quiet);
  ~Console() { erase_bar(); }
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  void say(std::string_view line);
  void insist(std::string_view line);  ///< even when quiet

  void note(const std::string& line);  ///< for the JSON too

  // Each warning is shown once, even when quiet.
  void warn(const std::string& warning);
  void warn(const std::vector<std::string>& warnings);

  void warn_of_formulas(Index marked);  ///< if any was
  const Remarks& remarks() const { return remarks_; }

  /// Loads the data and says what was read.
  Dataset load(const std::string& data, const std::string& labels, const DataOptions& options = {});

  void report(const Ignored& ignored);  ///< if anything was

  /// A bar on a terminal; elsewhere a plain line now and then, so that long epochs show life.
  void show(const Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  void erase_bar();

  Remarks remarks_;
  bool quiet_;
  bool terminal_;
  bool bar_shown_ = false;
  Progress first_seen_;  ///< of the epoch under way, which a resumed run enters midway
  Clock::time_point first_seen_at_ = Clock::now();
  Clock::time_point last_shown_ = Clock::now();
};

/// Such as "1,234 rows" or "1 row".
std::string counted(Index count, std::string_view noun);

/// A user's name for something, which then cannot pass for a line of the command's own.
std::string one_line(std::string_view name);

/// Such as "loss 0.4321  accuracy 0.8765", with `prefix` before each name.
std::string scores_text(const Scores& scores, std::string_view prefix = "");

}  // namespace sparsetrain::command
