#include "tools/console.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

namespace sparsetrain::command {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Console::Console(bool quiet) : quiet_(quiet), terminal_(isatty(STDERR_FILENO) != 0) {}

void Console::say(std::string_view line) {
  if (!quiet_) insist(line);
}

void Console::insist(std::string_view line) {
  erase_bar();
  std::cerr << fmt::format("{}\n", printable(line));
  last_shown_ = Clock::now();
}

void Console::note(const std::string& line) {
  say(line);
  remarks_.notes.push_back(line);
}

void Console::warn(const std::string& warning) {
  if (std::ranges::count(remarks_.warnings, warning) > 0) return;
  remarks_.warnings.push_back(warning);
  insist("Warning: " + warning);
}

void Console::warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) warn(warning);
}

void Console::warn_of_formulas(Index marked) {
  if (marked == 0) return;
  warn(
      fmt::format("Put an apostrophe before {} that a spreadsheet would run as a formula. "
                  "--raw-names keeps names as they are.",
                  counted(marked, "name")));
}

Dataset Console::load(const std::string& data, const std::string& labels,
                      const DataOptions& options) {
  Dataset dataset = load_dataset(data, labels, options);
  say(fmt::format("Read {}: {}, {}, {} ({})", data, counted(dataset.rows(), "row"),
                  counted(dataset.columns_read(), "feature"),
                  counted(dataset.nonzeros(), "non-zero"), dataset.format()));
  for (const std::string& line : dataset.notes()) note(line);
  warn(dataset.warnings());
  return dataset;
}

void Console::report(const Ignored& ignored) {
  if (!ignored.message.empty()) warn(ignored.message);
}

void Console::show(const Progress& progress) {
  using std::chrono_literals::operator""ms;
  if (quiet_) return;
  const Clock::time_point now = Clock::now();
  if (progress.epoch != first_seen_.epoch) {
    first_seen_ = progress;
    first_seen_at_ = now;
  }
  if (now - last_shown_ < (terminal_ ? 100ms : 30000ms) && (!terminal_ || bar_shown_)) return;

  std::string status = fmt::format("{}/{} batches", progress.batches_done, progress.batches);
  if (progress.batches_done > first_seen_.batches_done) {
    const double seconds_a_batch =
        std::chrono::duration<double>(now - first_seen_at_).count() /
        static_cast<double>(progress.batches_done - first_seen_.batches_done);
    status += fmt::format(
        ", {:.0f} s left",
        seconds_a_batch * static_cast<double>(progress.batches - progress.batches_done));
  }
  if (!terminal_) {
    say(fmt::format("  {} in epoch {}", status, progress.epoch));
    return;
  }
  constexpr Index kBarWidth = 24;
  const std::string filled(kBarWidth * progress.batches_done / progress.batches, '=');
  const std::string bar =
      fmt::format("epoch {} [{:<{}}] {}", progress.epoch, filled, kBarWidth, status);
  // A line that wrapped could not be redrawn.
  std::cerr << fmt::format("{}{}", kClearLine, bar.substr(0, terminal_columns() - 1));
  bar_shown_ = true;
  last_shown_ = now;
}

void Console::erase_bar() {
  if (std::exchange(bar_shown_, false)) std::cerr << kClearLine;
}

std::string counted(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

std::string one_line(std::string_view name) {
  return name.find('\n') == std::string_view::npos ? std::string(name) : fmt::format("{:?}", name);
}

std::string scores_text(const Scores& scores, std::string_view prefix) {
  std::string text = fmt::format("{}loss {}", prefix, significant(scores.loss));
  for (const auto& [name, value] : scores.metrics) {
    text += fmt::format("  {}{} {}", prefix, name, significant(value));
  }
  return text;
}

}  // namespace sparsetrain::command
