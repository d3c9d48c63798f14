#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>

#include "sparsetrain/devices.hpp"
#include "sparsetrain/errors.hpp"
#include "sparsetrain/names.hpp"
#include "sparsetrain/option_table.hpp"
#include "tools/commands.hpp"
#include "tools/config_file.hpp"
#include "tools/help_format.hpp"

namespace sparsetrain::command {

// CLI11's own conversion would read 010 as eight.
template <class Integer>
Integer whole_number(const std::string& flag, std::string_view text, Integer least) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least) {
    throw InputError(fmt::format("{} takes a whole number from {} to {}, not \"{}\".", flag, least,
                                 std::numeric_limits<Integer>::max(), text));
  }
  return value;
}

/// CLI11's own reader is for INI files: it trips over comments after values and byte-order marks.
class TomlConfig final : public CLI::ConfigBase {
 public:
  explicit TomlConfig(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& text) const override {
    const auto file = app_.get_config_ptr()->as<std::string>();
    std::vector<CLI::ConfigItem> parsed;
    for (const Setting& setting : read_settings(text, file)) {
      const CLI::Option* option = app_.get_option_no_throw("--" + setting.flag);
      if (option == nullptr || !option->get_configurable()) {
        throw InputError(fmt::format("{}, line {}: there is no flag {:?} to set. See {} --help.",
                                     file, setting.line, setting.flag, app_.get_name()));
      }
      if (option->empty())
        places_[" --" + setting.flag + " "] = fmt::format("{}, line {}: ", file, setting.line);
      CLI::ConfigItem& item = parsed.emplace_back();
      item.name = setting.flag;
      item.inputs = {setting.value};
    }
    return parsed;
  }

  /// The message, after the file and line if it is about a flag that the file set.
  std::string placed(const std::string& message) const {
    const std::string padded = fmt::format(" {}", message);
    for (const auto& [flag, place] : places_) {
      if (padded.find(flag) != std::string::npos) return place + message;
    }
    return message;
  }

 private:
  const CLI::App& app_;
  mutable std::map<std::string, std::string> places_;  ///< CLI11 makes from_config() const.
};

/// A command's flags, in the groups that --help shows.
class Parser {
 public:
  Parser(const std::string& name, const std::string& summary, const std::string& examples)
      : app_(summary, name) {
    app_.formatter(std::make_shared<HelpFormat>());
    app_.footer("Examples:\n" + examples);
    app_.set_help_flag("-h,--help", "List the flags");
    app_.set_version_flag("--version", describe_build,
                          "Name the release, its commit, the vector set and the modules found");
    app_.set_config("--config", "", "Read flags from a TOML file; the command line wins")
        ->type_name("FILE");
    app_.config_formatter(config_);
    app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }

  CLI::App& app() { return app_; }
  void group(const std::string& name) { app_.option_defaults()->group(name); }

  /// Adds the lines of the library's table that have one of these flags or groups.
  void options(AllOptions& all, std::initializer_list<std::string_view> wanted) {
    for (const Option& option : option_table()) {
      if (std::ranges::count(wanted, option.flag) + std::ranges::count(wanted, option.group) == 0)
        continue;
      group(option.group);
      const auto set = [&](const std::string& text) { option.set(all, text); };
      const std::string initial = option.text(all);
      if (option.value_name.empty()) {
        const std::string opposite = initial == "auto" ? ",!--no-" + option.flag.substr(2) : "";
        app_.add_flag_function(
            option.flag + opposite, [set](std::int64_t votes) { set(fmt::to_string(votes > 0)); },
            option.help);
        continue;
      }
      CLI::Option* added = app_.add_option_function<std::string>(option.flag, set, option.help);
      if (option.value_name == "FILE") {
        as_file(added);
      } else {
        const bool is_open = (option.value_name == "N" && option.scope == Option::Scope::kNobody) ||
                             option.help.find("efault: ") != std::string::npos;
        added->type_name(option.value_name)->default_str(is_open ? "" : initial);
      }
    }
  }

  CLI::Option* file(const std::string& flag, std::string& path, const std::string& help) {
    return as_file(app_.add_option(flag, path, help));
  }

  CLI::Option* file(const std::string& flag, std::filesystem::path& path, const std::string& help) {
    const auto set = [&path](const std::string& text) { path = text; };
    return as_file(app_.add_option_function<std::string>(flag, set, help));
  }

  template <class Real>
  CLI::Option* real(const std::string& flag, Real& value, const std::string& help) {
    return app_.add_option(flag, value, help)->type_name("X")->capture_default_str();
  }

  template <class Integer>
  CLI::Option* count(const std::string& flag, Integer& value, int least, const std::string& help) {
    const auto set = [=, &value](const std::string& text) {
      value = whole_number(flag, text, static_cast<Integer>(least));
    };
    CLI::Option* option = app_.add_option_function<std::string>(flag, set, help)->type_name("N");
    return std::cmp_less(value, least) ? option : option->default_str(std::to_string(value));
  }

  /// A number of bytes, with K, M, G or T for powers of 1024.
  CLI::Option* bytes(const std::string& flag, Index& value, const std::string& help) {
    const auto set = [=, &value](const std::string& text) {
      double amount = 0;
      const char* unit = std::from_chars(text.data(), text.data() + text.size(), amount).ptr;
      const std::string suffix = CLI::detail::to_lower(CLI::detail::trim_copy(unit));
      for (const std::string prefix : {"", "k", "m", "g", "t"}) {
        const bool named = suffix == prefix || suffix == prefix + "b" || suffix == prefix + "ib";
        if (named && amount >= 1 && amount < 0x1p62) {
          value = static_cast<Index>(amount);
          return;
        }
        amount *= 1024;
      }
      throw InputError(fmt::format("{} takes a size such as 500M or 8G, not \"{}\".", flag, text));
    };
    return app_.add_option_function<std::string>(flag, set, help)->type_name("SIZE");
  }

  template <class Target, class Enum, std::size_t N>
  CLI::Option* choice(const std::string& flag, Target& value, const Names<Enum, N>& names,
                      const std::string& help) {
    std::string choices;
    std::string initial;
    for (const auto& [name, named] : names) {
      choices += fmt::format("{}{}", choices.empty() ? "" : "|", name);
      if (value == named) initial = name;
    }
    const std::map<std::string_view, Enum> accepted(names.begin(), names.end());
    const auto set = [=, &value](const std::string& text) {
      const auto found = accepted.find(text);
      if (found == accepted.end()) {
        throw InputError(fmt::format("{} takes {}, not \"{}\".", flag, choices, text));
      }
      value = found->second;
    };
    return app_.add_option_function<std::string>(flag, set, help)
        ->type_name(choices)
        ->default_str(initial);
  }

  /// The --config file, once it has been parsed. Empty for none.
  std::string config_file() const {
    // CLI11 2.4 crashes in converting a --config that was not given.
    return given("--config") ? app_.get_config_ptr()->as<std::string>() : "";
  }

  /// On the command line or in the --config file.
  bool given(const std::string& flag) const {
    const CLI::Option* option = app_.get_option_no_throw(flag);
    return option != nullptr && !option->empty();
  }

  /// False once --help or --version has been answered. `check` runs when all flags are set.
  bool parse(const Arguments& arguments, const std::function<void()>& check = nullptr) {
    Arguments reversed(arguments.rbegin(), arguments.rend());
    try {
      app_.parse(reversed);
      if (check) check();
      return true;
    } catch (const CLI::Success& answered) {
      app_.exit(answered);
      return false;
    } catch (const CLI::ParseError& error) {
      throw InputError(
          config_->placed(fmt::format("{}. See {} --help.", error.what(), app_.get_name())));
    } catch (const InputError& error) {
      throw InputError(config_->placed(error.what()));
    }
  }

 private:
  static CLI::Option* as_file(CLI::Option* option) {
    return option->type_name("FILE")->check(
        [](const std::string& text) { return text.empty() ? "the name is empty" : ""; });
  }

  CLI::App app_;
  std::shared_ptr<TomlConfig> config_ = std::make_shared<TomlConfig>(app_);
};

}  // namespace sparsetrain::command
