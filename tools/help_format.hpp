#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace sparsetrain::command {

/// Gives each flag one line of --help: its names and value, two spaces or more, and its meaning.
/// scripts/flag_reference.py reads those lines.
class HelpFormat final : public CLI::Formatter {
 public:
  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    std::vector<std::string> names;
    if (is_positional) names.push_back(option->get_name(true));
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    std::string usage = fmt::format("{}", fmt::join(names, ", "));
    if (option->get_expected_max() > 0) usage += " " + option->get_type_name();

    std::string meaning = option->get_description();
    if (option->get_required()) meaning += " (required)";
    if (!option->get_default_str().empty() && option->get_expected_max() > 0)
      meaning += fmt::format(" (default: {})", option->get_default_str());
    return fmt::format("  {:28}  {}\n", usage, meaning);
  }
};

}  // namespace sparsetrain::command
