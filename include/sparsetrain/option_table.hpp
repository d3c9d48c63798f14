#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sparsetrain/trainer.hpp"

// The options of training by name. The command's flags and TOML, Python's parameters, and what
// --resume and ranks compare all follow this one table.

namespace sparsetrain {

struct AllOptions {
  TrainerOptions trainer{};
  FitOptions fit{};
};

struct Option {
  /// Who must agree on its value.
  enum class Scope {
    kResult,  ///< It bears on the model: a resumed run, and all ranks.
    kRanks,
    kNobody,  ///< or else the data's fingerprints show its effect
  };

  std::string flag;   ///< such as "--lr"
  std::string group;  ///< of the command's help
  std::string help;
  std::string
      value_name{};      ///< such as "X" or "a|b"; empty for a switch, which takes true or false
  std::string python{};  ///< the estimators' parameter
  Scope scope = Scope::kResult;

  /// Throws an InputError for text that is no value of its type.
  std::function<void(AllOptions&, const std::string&)> set{};

  /// Checkpoints store it, so it must not change between releases.
  std::function<std::string(const AllOptions&)> text{};

  // Either may be null.
  std::function<void(const AllOptions&)> check{};  ///< Throws an InputError if it is out of range.
  std::function<std::string(const AllOptions&)>
      needs{};  ///< what it has no effect without, if that is missing
};

const std::vector<Option>& option_table();

/// Throws an InputError for the first option that is out of range.
void check_options(const AllOptions& options);

/// By flag, the texts of the options that have this scope.
std::map<std::string, std::string> option_texts(const AllOptions& options, Option::Scope scope);

/// Sets each option that `texts` names by its flag, unless it has been changed from its default.
void set_open_options(AllOptions& options, const std::map<std::string, std::string>& texts);

}  // namespace sparsetrain
