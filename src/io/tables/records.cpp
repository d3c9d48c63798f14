#include "io/tables/records.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace sparsetrain::parsing {
namespace {

/// What a spreadsheet pads a single column with.
bool is_filler(char c) { return is_space(c) || c == ',' || c == ';'; }

/// An id may start with # or %, so a comment needs a space or a second sign.
bool starts_table_comment(std::string_view text) {
  if (!text.starts_with('#') && !text.starts_with('%')) return false;
  return text.size() == 1 || text[1] == ' ' || text[1] == text[0] || is_line_end(text[1]);
}

constexpr std::ptrdiff_t kMaskedBytes = 64;

/// A bit for each of so many bytes that is `wanted`. The lengths of fields cannot be predicted, so
/// a branch on each byte would be several times as slow.
std::uint64_t places_of(char wanted, const char* text) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  constexpr std::uint64_t kLowBits = 0x7F * kOnes;
  std::uint64_t places = 0;
  for (int i = 0; i < kMaskedBytes; i += 8) {
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, text + i, sizeof(bytes));
    bytes ^= kOnes * static_cast<unsigned char>(wanted);
    const std::uint64_t top_bits_of_zeros = ~(((bytes & kLowBits) + kLowBits) | bytes | kLowBits);
    places |= top_bits_of_zeros * 0x0002040810204081 >> 56 << i;
  }
  return places;
}

}  // namespace

bool Records::is_comment() const {
  std::string_view rest(at_, end_);
  return starts_table_comment(rest) &&
         std::ranges::count(take_line(rest), delimiter_) + 1 != record_width_;
}

void Records::start(TextBlock block) {
  at_ = block.text.data();
  end_ = at_ + block.text.size();
  next_line_ = block.first_line;
  has_line_feeds_ = block.text.find('\n') < block.text.size() / 2;
  unescaped_.clear();
}

bool Records::next() {
  while (at_ != end_) {
    record_ = at_;
    line_ = next_line_;
    fields_.clear();
    filled_ = 0;
    has_quotes_ = quoted_id_ = stray_quote_ = open_quote_ = false;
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
  if (split_plain_line()) return;
  for (;;) {
    skip_padding();
    fields_.push_back(at_ != end_ && *at_ == '"' ? take_quoted() : take_plain());
    if (!fields_.back().empty()) filled_ = fields_.size();
    if (at_ == end_ || is_line_end(*at_) || stray_quote_) return;
    at_ += delimiter_ == kTwoColons ? 2 : 1;
  }
}

bool Records::split_plain_line() {
  if (delimiter_ == kAnySpaces || delimiter_ == kTwoColons || delimiter_ == kSingleColumn ||
      !has_line_feeds_)
    return false;
  std::string_view line(at_, end_);
  line = line.substr(0, line.find('\n'));
  line = line.substr(0, line.find('\r'));
  if (end_ - line.end() < kMaskedBytes || line.find('"') != std::string_view::npos) return false;
  const char* begin = at_;
  for (const char* run = at_; run < line.end(); run += kMaskedBytes) {
    std::uint64_t places = places_of(delimiter_, run);
    if (line.end() - run < kMaskedBytes) places &= (std::uint64_t{1} << (line.end() - run)) - 1;
    for (; places != 0; places &= places - 1) {
      const char* const end = run + std::countr_zero(places);
      fields_.emplace_back(std::exchange(begin, end + 1), end);
    }
  }
  fields_.emplace_back(begin, line.end());
  if (line.find(' ') != std::string_view::npos ||
      (delimiter_ != '\t' && line.find('\t') != std::string_view::npos)) {
    for (std::string_view& field : fields_) field = trimmed(field);
  }
  filled_ = fields_.size();
  while (filled_ > 0 && fields_[filled_ - 1].empty()) --filled_;
  at_ = line.end();
  return true;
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
  while (!at_field_end()) ++at_;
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
  has_quotes_ = true;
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
