#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <iostream>
#include <new>
#include <string_view>

#include "sparsetrain/errors.hpp"
#include "sparsetrain/text.hpp"
#include "tools/commands.hpp"
#include "tools/job.hpp"
#include "tools/signals.hpp"

namespace {

namespace st = sparsetrain;

/// Takes the command's name off the arguments.
std::string take_name(st::command::Arguments& arguments) {
  if (arguments.empty()) throw st::InputError(std::string(st::command::kWhereToStart));
  if (arguments.front().starts_with('-')) return "train";
  std::string name = std::move(arguments.front());
  arguments.erase(arguments.begin());
  return name;
}

/// Any one task of a job may run the other commands, or ask for help, without the rest.
bool needs_all_ranks(const std::string& name, const st::command::Arguments& arguments) {
  const auto asks = [](const std::string& word) {
    return word == "--help" || word == "-h" || word == "--version";
  };
  return (name == "train" || name == "predict" || name == "evaluate") &&
         std::ranges::none_of(arguments, asks);
}

int dispatch(const std::string& name, const st::command::Arguments& arguments,
             const std::optional<st::Ranks>& ranks) {
  if (name == "train") return st::command::train(arguments, ranks);
  if (name == "predict") return st::command::predict(arguments, ranks);
  if (name == "evaluate") return st::command::evaluate(arguments, ranks);
  if (name == "embed") return st::command::embed(arguments);
  if (name == "similar") return st::command::similar(arguments);
  if (name == "index") return st::command::index(arguments);
  if (name == "explain") return st::command::explain(arguments);
  if (name == "parity") return st::command::parity(arguments);
  if (name == "inspect") return st::command::inspect(arguments);
  if (name == "convert") return st::command::convert(arguments);
  if (name == "devices") return st::command::devices(arguments);
  throw st::InputError(
      fmt::format("there is no command \"{}\"; {}", name, st::command::kWhereToStart));
}

/// Returns the exit status.
int complain(const std::exception& error, bool aloud) {
  const std::string message = dynamic_cast<const std::bad_alloc*>(&error) != nullptr
                                  ? "out of memory. Use a smaller network, batch or data set."
                                  : st::printable(error.what());
  if (aloud) std::fputs(fmt::format("sparsetrain: {}\n", message).c_str(), stderr);
  return dynamic_cast<const st::InputError*>(&error) != nullptr ? 2 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  // A file that outgrows its limit then fails as on a full disk: with a message, and cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  // A launcher signals the ranks of any job that fails, and then has its own say.
  st::command::end_on_stop_signals(st::Ranks::launched() == 1);
  std::optional<st::Ranks> ranks;  // It outlives any complaint, so no rank exits before that.
  const auto speaks = [&ranks] { return !ranks || ranks->rank() == 0; };
  try {
    st::command::Arguments arguments(argv + 1, argv + argc);
    const std::string name = take_name(arguments);
    int status = 0;
    const auto run = [&] {
      status = dispatch(name, arguments, ranks);
      if (speaks() && !std::cout.flush()) throw st::Error("cannot write to standard output.");
    };
    if (st::Ranks::launched() > 1 && needs_all_ranks(name, arguments)) {
      st::command::warn_of_second_join();
      ranks.emplace([](const st::Error& error, bool reports) { _exit(complain(error, reports)); });
    }
    if (!speaks()) {
      std::cout.setstate(std::ios::failbit);
      std::cerr.setstate(std::ios::failbit);
    }
    ranks ? ranks->together(run) : run();
    return status;
  } catch (const std::exception& error) {
    return complain(error, speaks());
  }
}
