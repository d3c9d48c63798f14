#include "io/formats/libsvm_dialect.hpp"

#include <algorithm>
#include <set>

#include "io/formats/numbers.hpp"

namespace sparsetrain::parsing {
namespace {

bool is_index_and_value(std::string_view word) {
  const std::size_t colon = word.find(':');
  if (colon == std::string_view::npos || colon != word.rfind(':')) return false;
  const std::string_view index = word.substr(0, colon);
  return index == "qid" || (!index.empty() && is_digit(index.back()) &&
                            index.find_first_not_of("0123456789+-") == std::string_view::npos);
}

/// How the first word of each line stands to the entries after it.
struct FirstWords {
  explicit FirstWords(std::string_view head) {
    while (!head.empty()) add(without_comment(take_line(head)));
  }

  void add(std::string_view line) {
    const bool is_indented = !line.empty() && is_space(line[0]);
    const std::string_view first = take_word(line);
    if (first.empty()) return;
    ++lines;
    const std::size_t colon = first.find(':');
    const std::optional<double> label = real_from<double>(first.substr(0, colon));
    if (is_indented || colon == std::string_view::npos || !label || !std::isfinite(*label)) return;
    ++pairs;
    labels.insert(*label);
    zeros += *label == 0 ? 1 : 0;
    has_other_weights = has_other_weights || real_from<double>(first.substr(colon + 1)) != 1.0;
    double before = -1;
    for (std::string_view word; !(word = take_word(line)).empty();) {
      const std::optional<double> index = real_from<double>(word.substr(0, word.find(':')));
      if (!index) continue;
      descents += before < 0 && *index <= *label ? 1 : 0;
      zeros_before_one += *label == 0 && *index == 1 ? 1 : 0;
      ascents += before >= 0 && *index > before ? 1 : 0;
      are_sorted = are_sorted && *index > before;
      before = *index;
    }
  }

  Index lines = 0;
  Index pairs = 0;
  std::set<double> labels;
  bool has_other_weights = false;  ///< than 1
  Index descents = 0;              ///< from the first word to the next
  Index ascents = 0;               ///< among the rest
  bool are_sorted = true;          ///< the rest

  // Where most lines that start with 0 have index 1 too, that is a feature which all rows have.
  Index zeros = 0;
  Index zeros_before_one = 0;
};

}  // namespace

// A table's text can hold a time or a score such as 12:30, so one such word does not decide it.
bool is_libsvm(std::string_view head) {
  if (is_libffm(head)) return true;
  Index lines = 0;
  Index with_entries = 0;
  Index with_other_words = 0;
  bool is_plain = false;
  for (std::string_view rest = head; !rest.empty();) {
    std::string_view line = without_comment(take_line(rest));
    std::string_view label = take_word(line);
    if (label.empty()) continue;
    ++lines;
    std::string_view next = is_index_and_value(label) ? std::exchange(label, "") : take_word(line);
    while (label.ends_with(',') && !next.empty() && !is_index_and_value(next)) {
      label = std::exchange(next, take_word(line));
    }
    const std::string_view last = label.substr(label.find_last_of(",;") + 1);
    const bool ends_in_date = last != label && !last.empty() && !is_numeral(last) &&
                              std::ranges::count_if(last, is_digit) >= 4 &&
                              (is_digit(last[0]) || last[0] == '"');
    if (is_index_and_value(next) && !ends_in_date) {
      ++with_entries;
      is_plain = is_plain || label.find_first_of(",;") == std::string_view::npos ||
                 label.find_first_not_of("0123456789,") == std::string_view::npos;
    } else if (!next.empty()) {
      ++with_other_words;
    }
  }
  return with_entries > 0 &&
         (2 * with_entries >= lines || (is_plain && 4 * with_entries >= with_other_words));
}

bool has_libsvm_labels(std::string_view head) {
  while (!head.empty()) {
    std::string_view line = without_comment(take_line(head));
    if (!is_index_and_value(take_word(line)) && is_index_and_value(take_word(line))) return true;
  }
  return false;
}

// One entry a line could be a time of day.
bool is_libffm(std::string_view head) {
  return most_lines_are(head, [](std::string_view line) {
    Index entries = 0;
    if (!real_from<double>(take_word(line))) return false;
    for (std::string_view word; !(word = take_word(line)).empty(); ++entries) {
      const std::size_t colon = word.find(':');
      if (colon == std::string_view::npos || !whole_from(word.substr(0, colon)) ||
          !is_index_and_value(word.substr(colon + 1)))
        return false;
    }
    return entries > 1;
  });
}

bool starts_with_weights(const std::string& file, std::string_view head,
                         const ReadOptions& options) {
  constexpr Index kFewestLines = 4;
  if (options.columns.format) return options.columns.format == DataFormat::kXgboost;
  const FirstWords first(head);
  if (first.pairs < kFewestLines) return false;
  const auto is_no_index = [](double label) { return label < 0 || label != std::floor(label); };
  if (std::ranges::any_of(first.labels, is_no_index) ||
      (first.descents > 0 && first.are_sorted && first.ascents >= 2 * kFewestLines))
    return true;
  if (first.labels != std::set{0.0, 1.0} || 2 * first.zeros_before_one > first.zeros ||
      !first.has_other_weights)
    return false;
  if (first.pairs < first.lines || (!options.is_for_model && options.labels_name.empty()))
    return true;
  refuse_file(file,
              "each line starts with 0: or 1:, which could be XGBoost's label:weight or a feature. "
              "Give --format xgboost or --format libsvm.");
}

}  // namespace sparsetrain::parsing
