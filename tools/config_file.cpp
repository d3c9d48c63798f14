#include "tools/config_file.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include "sparsetrain/errors.hpp"

namespace sparsetrain::command {
namespace {

std::string as_typed(const toml::node& value, const std::string& file) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* whole = value.as_integer()) return fmt::format("{}", whole->get());
  if (const auto* real = value.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* truth = value.as_boolean()) return fmt::format("{}", truth->get());
  if (const auto* list = value.as_array()) {
    std::string text;
    for (const toml::node& item : *list) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", as_typed(item, file));
    }
    return list->empty() ? "none" : text;
  }
  throw InputError(fmt::format("{}, line {}: write flag = value, with no tables or dates.", file,
                               value.source().begin.line));
}

}  // namespace

std::vector<Setting> read_settings(std::istream& text, const std::string& file) {
  toml::table table;
  try {
    table = toml::parse(text, file);
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("{}, line {}: {}. Write UTF-8 TOML, with text in quotes.", file,
                                 error.source().begin.line, error.description()));
  }
  std::vector<Setting> settings;
  for (const auto& [key, value] : table) {
    settings.push_back({std::string(key.str()), as_typed(value, file), key.source().begin.line});
  }
  return settings;
}

}  // namespace sparsetrain::command
