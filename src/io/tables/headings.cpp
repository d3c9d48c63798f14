#include "io/tables/headings.hpp"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "base/scanning.hpp"

namespace sparsetrain::parsing {
namespace {

constexpr std::string_view kOtherIdWords =
    "row column col source target src dst from to document doc word term feature sample session "
    "basket order node gene cell";

bool is_among(const std::string& word, std::string_view words) {
  for (std::string_view known; !(known = take_word(words)).empty();) {
    if (word == known || word == std::string(known) + "s") return true;
  }
  return false;
}

bool names_things(const std::string& word) {
  return is_among(word, kUserWords) || is_among(word, kItemWords) || is_among(word, kOtherIdWords);
}

/// In lower case. There is one at least, which may be empty.
std::vector<std::string> words_of(std::string_view heading) {
  std::vector<std::string> words(1);
  unsigned char before = ' ';
  for (const char c : heading) {
    const auto letter = static_cast<unsigned char>(c);
    const bool is_part = letter >= 0x80 || std::isalnum(letter) != 0;
    const bool starts = before < 0x80 && (std::isalnum(before) == 0 ||
                                          (std::islower(before) != 0 && std::isupper(letter) != 0));
    if (is_part && starts && !words.back().empty()) words.emplace_back();
    if (is_part) words.back() += in_lower_case(c);
    before = letter;
  }
  // userid, but not David.
  for (const std::string_view ending : {"id", "name"}) {
    const std::string last = words.back();
    if (!last.ends_with(ending) || !names_things(last.substr(0, last.size() - ending.size())))
      continue;
    words.back().resize(last.size() - ending.size());
    words.emplace_back(ending);
  }
  return words;
}

}  // namespace

bool ends_in_word(std::string_view heading, std::string_view words) {
  return is_among(words_of(heading).back(), words);
}

bool has_word(std::string_view heading, std::string_view words) {
  return std::ranges::any_of(words_of(heading), [&](auto& word) { return is_among(word, words); });
}

bool is_id_heading(std::string_view heading) {
  const std::vector<std::string> words = words_of(heading);
  if (is_among(words.back(), "id idx index")) return true;
  return names_things(words.front()) &&
         (words.size() == 1 || (words.size() == 2 && words.back() == "name"));
}

bool names_labels(std::string_view heading) {
  return ends_in_word(heading, kLabelWords) || ends_in_word(heading, "click clicked");
}

bool is_index_heading(std::string_view heading) {
  return heading.empty() || heading.starts_with("Unnamed: ") ||
         heading.starts_with("__index_level_");
}

}  // namespace sparsetrain::parsing
