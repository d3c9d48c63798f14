#include "dataset/label_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/scanning.hpp"
#include "io/file_contents.hpp"

namespace sparsetrain {
namespace {

/// In UTF-8, the accents that follow a letter start with one of these bytes.
bool is_accent(char c) { return c == '\xCC' || c == '\xCD'; }

/// The same for names that differ by case, spaces or a final point. `without_accents`, it is also
/// the same whether an accented letter is one character or two.
std::string loosely(std::string_view name, bool without_accents) {
  if (name.ends_with('.')) name.remove_suffix(1);
  std::string key;
  for (const char c : name) {
    if (without_accents && is_accent(c) && !key.empty() && key.back() != '?') key.back() = '?';
    if (without_accents && c >= '\xC3' && c <= '\xC8') key += '?';
    if (!parsing::is_space(c) && !(without_accents && static_cast<unsigned char>(c) >= 0x80))
      key += parsing::in_lower_case(c);
  }
  return key;
}

bool has_accent(std::string_view name) { return std::ranges::any_of(name, is_accent); }

std::optional<std::pair<Index, Index>> near_twins(const IdList& names, bool by_accents) {
  IdList keys;
  std::vector<Index> firsts;
  for (Index i = 0; i < names.size(); ++i) {
    if (names[i].size() < 2) continue;  // Letters may be classes in both cases.
    const std::int32_t key = keys.add(loosely(names[i], by_accents));
    firsts.resize(keys.size(), i);
    if (firsts[key] != i && (!by_accents || has_accent(names[i]) != has_accent(names[firsts[key]])))
      return {{firsts[key], i}};
  }
  return {};
}

}  // namespace

std::optional<TagLists> tag_lists_for(const IdList* names, const std::string& file,
                                      const DataOptions& options, std::vector<std::string>& notes) {
  const bool is_wanted = wants_multilabel(options);
  if (names == nullptr || (!is_wanted && (options.task || options.model))) return {};
  const IdList* known = options.model ? encoding_of(*options.model).output_ids.get() : nullptr;
  const bool knows_only_words = known != nullptr && known->text().find(' ') == std::string::npos;
  const std::optional<char> separator = list_separator(*names, knows_only_words ? Lists::kCertain
                                                               : is_wanted      ? Lists::kExpected
                                                                                : Lists::kIfPlain);
  if (!separator) return {};
  notes.push_back(fmt::format("The labels of {} are lists, and were split into tags{}.", file,
                              is_wanted ? "" : "; --task multiclass takes each list as a class"));
  return TagLists(*names, *separator, known);
}

std::vector<std::string> doubts_about_names(const LabelStats& labels) {
  std::vector<std::string> warnings;
  if (!labels.names) return warnings;
  const IdList& names = *labels.names;
  for (const bool by_accents : {false, true}) {
    if (const auto twins = near_twins(names, by_accents)) {
      warnings.push_back(fmt::format(
          "{} has the classes {} and {}, which differ only by {}. If they are one, spell them "
          "alike.",
          labels.file, shown_name(names[twins->first]), shown_name(names[twins->second]),
          by_accents ? "their Unicode form" : "case, spaces or a final point"));
    }
  }
  for (Index i = 0; i < names.size(); ++i) {
    if (!is_missing_id(names[i]) && names[i] != "?") continue;
    warnings.push_back(fmt::format(
        "{} has the class {}. If that stands for a missing label, leave those rows out.",
        labels.file, shown_name(names[i])));
    break;
  }
  if (list_separator(names, Lists::kExpected) == ' ') {
    warnings.push_back(
        fmt::format("The classes of {} look like lists of words. If they are tags, --task "
                    "multilabel splits them.",
                    labels.file));
  }
  return warnings;
}

std::vector<std::string> doubts_about_counts(const DatasetInfo& data) {
  constexpr Index kMany = 20;
  const LabelStats& labels = data.required_labels();
  if (data.task.task != Task::kMulticlass || labels.distinct.size() < 3 ||
      std::ssize(labels.distinct) > kMany)
    return {};
  std::map<long double, std::pair<Index, Index>> counts_and_rows;
  Index row = 0;
  data.source->for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    for (const long double number : chunk.labels->numbers) {
      if (!std::isnan(number)) ++counts_and_rows.try_emplace(number, 0, row).first->second.first;
      ++row;
    }
  });
  std::erase_if(counts_and_rows, [](const auto& entry) { return entry.second.first >= kMany; });
  if (counts_and_rows.size() != 1 || counts_and_rows.begin()->second.first > 1) return {};
  const auto& [number, count_and_row] = *counts_and_rows.begin();
  return {fmt::format(
      "{} has the class {} only once, in row {}. If that is a slip, or a line of totals or units, "
      "correct or remove it.",
      labels.file, shown_name(class_name(labels.names.get(), number)), count_and_row.second)};
}

}  // namespace sparsetrain
