#pragma once

#include <forward_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/text_reader.hpp"

namespace sparsetrain::parsing {

// Delimiters that do not simply stand for themselves.
inline constexpr char kSingleColumn = '\n';
inline constexpr char kAnySpaces = ' ';
inline constexpr char kTwoColons = ':';

/// Splits text into records of fields, quoted as in RFC 4180. It drops spaces around a field, and
/// skips comments and records whose fields are all empty.
class Records {
 public:
  /// A line that starts as a comment does is a record if it has `record_width` fields.
  explicit Records(char delimiter, Index record_width = 0)
      : delimiter_(delimiter), record_width_(record_width) {}

  /// The fields of the text before stay valid until this call.
  void start(TextBlock block);
  bool next();

  /// Up to the last that is not empty.
  std::span<const std::string_view> fields() const { return {fields_.data(), filled_}; }
  std::string_view field(Index i) const { return i < std::ssize(fields_) ? fields_[i] : ""; }
  Index written_fields() const { return std::ssize(fields_); }
  Index line() const { return line_; }

  bool may_be_padded() const { return has_quotes_; }  ///< a field, within its quotes

  /// Whether one of the first two fields is in quotes, which shows that the delimiter is right.
  bool has_quoted_id() const { return quoted_id_; }

  /// Whether a quote in this record is never closed, or is closed lines later and not at the end of
  /// a field.
  bool has_stray_quote() const { return stray_quote_; }

  /// How many records of delimiters alone it has skipped.
  Index empty_records() const { return empty_records_; }

  /// How many bytes of these lines make whole records.
  std::size_t whole_records(std::string_view lines) const;

 private:
  bool is_comment() const;
  void split_record();

  /// Returns false for a line with a quote, or at the very end of the text.
  bool split_plain_line();
  void skip_padding();
  bool at_delimiter() const;
  bool at_field_end() const { return at_ == end_ || is_line_end(*at_) || at_delimiter(); }
  std::string_view take_plain();
  std::string_view take_quoted();

  char delimiter_;
  Index record_width_;
  bool has_line_feeds_ = false;
  Index empty_records_ = 0;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  const char* record_ = nullptr;
  Index line_ = 0;
  Index next_line_ = 0;
  std::vector<std::string_view> fields_;
  std::size_t filled_ = 0;
  std::forward_list<std::string> unescaped_;
  bool has_quotes_ = false;
  bool quoted_id_ = false;
  bool stray_quote_ = false;
  bool open_quote_ = false;
};

}  // namespace sparsetrain::parsing
