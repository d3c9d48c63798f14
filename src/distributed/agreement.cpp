#include "distributed/agreement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "base/errors.hpp"

namespace sparsetrain {
namespace {

Settings settings_of_first(ProcessGroup& group, const Settings& own) {
  std::string text;
  for (const auto& [name, value] : own) text += fmt::format("{}{}{}{}", name, '\0', value, '\0');
  std::istringstream fields(group.all_gather_texts(group.rank() == 0 ? text : "").front());
  Settings first;
  for (std::string name; std::getline(fields, name, '\0');) std::getline(fields, first[name], '\0');
  return first;
}

}  // namespace

void require_agreement(ProcessGroup* group, const std::function<Settings()>& settings) {
  if (group == nullptr) return;
  group->run_collectively([&] {
    const Settings own = settings();
    Settings first = settings_of_first(*group, own);
    for (const auto& [name, value] : own) first.try_emplace(name, "none");
    std::vector<std::string> found;
    for (const auto& [name, expected] : first) {
      const std::string value = own.contains(name) ? own.at(name) : "none";
      if (value == expected) continue;
      found.push_back(name.starts_with("--") ? fmt::format("{} ({}, not {})", name, value, expected)
                                             : "the " + name);
    }
    if (found.empty()) return;
    refuse("it differs from {} in {}. Give all ranks the same program, flags and files.",
           group->transport().name(0), fmt::join(found, ", "));
  });
}

}  // namespace sparsetrain
