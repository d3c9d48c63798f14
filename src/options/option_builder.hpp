#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/errors.hpp"
#include "sparsetrain/names.hpp"
#include "sparsetrain/option_table.hpp"

namespace sparsetrain {

template <class Number>
Number parse_number(const std::string& flag, std::string_view text, Number least = 0) {
  std::conditional_t<std::is_integral_v<Number>, Number, double> value = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (text.starts_with('+') ? 1 : 0), text.end(), value);
  const bool is_read = error == std::errc() && end == text.end();
  if (!is_read && std::is_floating_point_v<Number>)
    refuse("{} takes numbers, not \"{}\".", flag, text);
  if (!is_read || (std::is_integral_v<Number> && value < least)) {
    refuse("{} takes a whole number from {} to {}, not \"{}\".", flag, least,
           std::numeric_limits<Number>::max(), text);
  }
  return static_cast<Number>(value);
}

/// The struct among all options that a member belongs to, and so the member itself.
template <class Part, class T, class All>
auto& field_of(All& all, T Part::* member) {
  auto& trainer = all.trainer;
  auto parts = std::tie(all.fit, trainer, trainer.network, trainer.objective, trainer.optimizer,
                        trainer.hardware, trainer.hardware.cuda);
  return std::get<std::conditional_t<std::is_const_v<All>, const Part, Part>&>(parts).*member;
}

struct Bounds {
  const char* words;
  bool (*hold)(double);
};
inline constexpr Bounds kShare{"at least 0 and below 1", [](double x) { return x >= 0 && x < 1; }};
inline constexpr Bounds kFactor{"above 0 and at most 1", [](double x) { return x > 0 && x <= 1; }};
inline constexpr Bounds kAmount{"a finite number, 0 or more", [](double x) {
                                  return x >= 0 && std::isfinite(static_cast<float>(x));
                                }};
inline constexpr Bounds kAny{"", [](double) { return true; }};

/// Adds a line to the table for each call. The calls that follow one refine its line.
class OptionBuilder {
 public:
  using Set = std::function<void(AllOptions&, const std::string&)>;
  using Text = std::function<std::string(const AllOptions&)>;

  std::vector<Option> table;

  void group(std::string name, Option::Scope scope = Option::Scope::kResult) {
    group_ = std::move(name);
    scope_ = scope;
  }

  OptionBuilder& custom(const std::string& flag, const char* value_name, const char* help, Set set,
                        Text text) {
    std::string name = flag.substr(2);
    std::ranges::replace(name, '-', '_');
    table.push_back(
        {flag, group_, help, value_name, name, scope_, std::move(set), std::move(text)});
    return *this;
  }

  template <class Member>
  OptionBuilder& real(const std::string& flag, Member member, Bounds bounds, const char* help) {
    add(flag, member, "X", help,
        [=](const std::string& text) { return parse_number<double>(flag, text); });
    table.back().check = [=](const AllOptions& all) {
      const std::optional value = field_of(all, member);
      if (value && !bounds.hold(*value))
        refuse("{} must be {}, not {}.", flag, bounds.words, *value);
    };
    return *this;
  }

  /// A default below `least` leaves the choice to the library.
  template <class Part, class Integer>
  OptionBuilder& count(const std::string& flag, Integer Part::* member, int least,
                       const char* help) {
    add(flag, member, "N", help,
        [=](const std::string& text) { return parse_number<Integer>(flag, text, least); });
    table.back().check = [=,
                          floor = std::min<Integer>(Part().*member, least)](const AllOptions& all) {
      if (field_of(all, member) < floor)
        refuse("{} must be {} or more, not {}.", flag, floor, field_of(all, member));
    };
    return *this;
  }

  template <class Part>
  OptionBuilder& count(const std::string& flag, std::optional<int> Part::* member, int least,
                       const char* help) {
    add(flag, member, "N", help,
        [=](const std::string& text) { return parse_number<int>(flag, text, least); });
    table.back().check = [=](const AllOptions& all) {
      if (const int value = field_of(all, member).value_or(least); value < least)
        refuse("{} must be {} or more, not {}.", flag, least, value);
    };
    return *this;
  }

  /// It takes the `aliases` too, and does not show them.
  template <class Member, class Enum, std::size_t N, std::size_t M = 0>
  OptionBuilder& choice(const std::string& flag, Member member, const Names<Enum, N>& names,
                        const char* help, const Names<Enum, M>& aliases = {}) {
    std::string shown;
    for (const auto& [name, value] : names)
      shown += fmt::format("{}{}", shown.empty() ? "" : "|", name);
    std::map<std::string_view, Enum> accepted(names.begin(), names.end());
    accepted.insert(aliases.begin(), aliases.end());
    const auto set = [=](AllOptions& all, const std::string& text) {
      if (!accepted.contains(text)) refuse("{} takes {}, not \"{}\".", flag, shown, text);
      field_of(all, member) = accepted.at(text);
    };
    return custom(flag, shown.c_str(), help, set, [=](const AllOptions& all) {
      const std::optional value = field_of(all, member);
      return std::string(value ? name_of(*value, names) : "auto");
    });
  }

  /// A switch such as --no-shuffle sets its member to the opposite.
  template <class Member>
  OptionBuilder& toggle(const std::string& flag, Member member, const char* help) {
    const bool negates = flag.starts_with("--no-");
    const auto set = [=](AllOptions& all, const std::string& text) {
      field_of(all, member) = (text == "true") != negates;
    };
    return custom(flag, "", help, set, [=](const AllOptions& all) {
      const std::optional value = field_of(all, member);
      return value ? fmt::to_string(*value != negates) : "auto";
    });
  }

  /// Hosts may have a file under different names, so its text only says whether there is one.
  template <class Member>
  OptionBuilder& file(const std::string& flag, Member member, const char* help) {
    const auto set = [=](AllOptions& all, const std::string& text) {
      field_of(all, member) = text;
    };
    return custom(flag, "FILE", help, set, [=](const AllOptions& all) {
      return field_of(all, member).empty() ? "none" : "given";
    });
  }

  template <class Value, class Given>
  OptionBuilder& with(Value Option::* property, Given value) {
    table.back().*property = std::move(value);
    return *this;
  }
  OptionBuilder& python(const char* name) { return with(&Option::python, name); }
  OptionBuilder& scope(Option::Scope who) { return with(&Option::scope, who); }
  OptionBuilder& needs(const char* what, bool (*is_there)(const TrainerOptions&)) {
    return with(&Option::needs,
                [=](const AllOptions& all) { return is_there(all.trainer) ? "" : what; });
  }

 private:
  template <class Member, class Parse>
  void add(const std::string& flag, Member member, const char* value_name, const char* help,
           const Parse& parse) {
    const auto set = [=](AllOptions& all, const std::string& text) {
      field_of(all, member) = parse(text);
    };
    custom(flag, value_name, help, set, [=](const AllOptions& all) {
      const std::optional value = field_of(all, member);
      return value ? fmt::to_string(*value) : "auto";
    });
  }

  std::string group_;
  Option::Scope scope_ = Option::Scope::kResult;
};

}  // namespace sparsetrain
