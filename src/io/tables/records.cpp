#include "io/tables/records.hpp"

#include <algorithm>

namespace sparsetrain::parsing {
namespace {

/// What a spreadsheet pads a single column with.
bool is_filler(char c) { return is_space(c) || c == ',' || c == ';'; }

/// An id may start with # or %, so a comment needs a space or a second sign.
bool starts_table_comment(std::string_view text) {
  if (!text.starts_with('#') && !text.starts_with('%')) return false;
  return text.size() == 1 || text[1] == ' ' || text[1] == text[0] || is_line_end(text[1]);
}

}  // namespace

Records::Records(char delimiter, Index record_width)
    : delimiter_(delimiter), record_width_(record_width) {
  for (const char c : {'\n', '\r', '\t', delimiter})
    may_end_field_[static_cast<unsigned char>(c)] = true;
}

bool Records::is_comment() const {
  std::string_view rest(at_, end_);
  return starts_table_comment(rest) &&
         std::ranges::count(take_line(rest), delimiter_) + 1 != record_width_;
}

void Records::start(TextBlock block) {
  at_ = block.text.data();
  end_ = at_ + block.text.size();
  next_line_ = block.first_line;
  unescaped_.clear();
}

bool Records::next() {
  while (at_ != end_) {
    record_ = at_;
    line_ = next_line_;
    fields_.clear();
    filled_ = 0;
    quoted_id_ = stray_quote_ = open_quote_ = false;
    if (!is_comment()) split_record();
    std::string_view rest(at_, end_);
    take_line(rest);
    at_ = rest.data();
    ++next_line_;
    // pandas writes "" for a missing cell that is alone on its line.
    if (filled_ > 0 || stray_quote_ || (quoted_id_ && fields_.size() == 1)) return true;
    empty_records_ += fields_.size() > 1 && delimiter_ != kAnySpaces ? 1 : 0;
  }
  return false;
}

void Records::split_record() {
  // Files that were joined keep their byte-order marks.
  if (std::string_view(at_, end_).starts_with("\xEF\xBB\xBF")) at_ += 3;
  for (;;) {
    skip_padding();
    fields_.push_back(at_ != end_ && *at_ == '"' ? take_quoted() : take_plain());
    if (!fields_.back().empty()) filled_ = fields_.size();
    if (at_ == end_ || is_line_end(*at_) || stray_quote_) return;
    at_ += delimiter_ == kTwoColons ? 2 : 1;
  }
}

void Records::skip_padding() {
  while (at_ != end_ && is_space(*at_) && (*at_ != '\t' || delimiter_ != '\t')) ++at_;
}

bool Records::at_delimiter() const {
  if (*at_ != delimiter_) return *at_ == '\t' && delimiter_ == kAnySpaces;
  return delimiter_ != kTwoColons || (at_ + 1 != end_ && at_[1] == ':');
}

std::string_view Records::take_plain() {
  const char* begin = at_;
  for (const char* at = at_;; ++at) {
    while (at != end_ && !may_end_field_[static_cast<unsigned char>(*at)]) ++at;
    at_ = at;
    if (at_field_end()) break;
  }
  std::string_view text = trimmed({begin, at_});
  while (delimiter_ == kSingleColumn && !text.empty() && is_filler(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

std::string_view Records::take_quoted() {
  const char* opening = at_;
  const char* closing = std::find(opening + 1, end_, '"');
  bool has_quotes = false;
  for (; end_ - closing > 1 && closing[1] == '"'; has_quotes = true) {
    closing = std::find(closing + 2, end_, '"');
  }
  if (closing == end_) {
    stray_quote_ = open_quote_ = true;
    at_ = end_;
    return "";
  }
  const std::string_view text(opening + 1, closing);
  const Index line_ends = count_line_ends(text);
  next_line_ += line_ends;
  at_ = closing + 1;
  if (delimiter_ != kAnySpaces) skip_padding();
  while (delimiter_ == kSingleColumn && at_ != end_ && is_filler(*at_)) ++at_;
  if (!at_field_end()) {
    stray_quote_ = line_ends > 0;
    if (stray_quote_) return "";
    // As in: "Heroes" (2006), from a program that quotes nothing.
    at_ = opening;
    return take_plain();
  }
  quoted_id_ = quoted_id_ || fields_.size() < 2;
  if (!has_quotes) return text;
  std::string& plain = unescaped_.emplace_front();
  for (std::size_t i = 0; i < text.size(); i += text[i] == '"' ? 2 : 1) plain += text[i];
  return plain;
}

std::size_t Records::whole_records(std::string_view lines) const {
  if (lines.find('"') == std::string_view::npos) return lines.size();
  Records records(delimiter_, record_width_);
  records.start({lines});
  while (records.next()) {
    if (records.open_quote_) return records.record_ - lines.data();
  }
  return lines.size();
}

}  // namespace sparsetrain::parsing
