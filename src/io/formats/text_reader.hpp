#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.hpp"
#include "base/growing_array.hpp"
#include "base/machine.hpp"
#include "io/bytes/byte_source.hpp"
#include "io/file_contents.hpp"

namespace sparsetrain {

/// How the parsing of text is shared out. None of it changes what a file is read as.
struct TextSplit {
  int threads = usable_cores();
  Index block_bytes = Index{1} << 18;
  Index blocks_a_piece = std::numeric_limits<Index>::max();  ///< of LIBSVM text

  /// For Pieces::bytes.
  static TextSplit into_pieces(Index bytes);
};

}  // namespace sparsetrain

namespace sparsetrain::parsing {

/// Throws an InputError that names the file and the line, counted from 1 as editors do.
template <class... Args>
[[noreturn]] void refuse_line(std::string_view file, Index line,
                              fmt::format_string<Args...> message, Args&&... args) {
  refuse_file(file, "line {}: {}", line, fmt::format(message, std::forward<Args>(args)...));
}

/// The start of some text from a file, quoted for a message, with all but ASCII spelt out.
std::string shown(std::string_view text);

inline bool is_space(char c) { return c == ' ' || c == '\t'; }
inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string in_lower_case(std::string_view text);

/// Removes the first line from `text`, and returns it without its LF, CRLF or CR.
inline std::string_view take_line(std::string_view& text) {
  std::size_t size = 0;
  while (size < text.size() && !is_line_end(text[size])) ++size;
  const std::string_view line = text.substr(0, size);
  text.remove_prefix(size);
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

/// Removes the first word from a line, and returns it. It is empty if there is none.
inline std::string_view take_word(std::string_view& line) {
  while (!line.empty() && is_space(line.front())) line.remove_prefix(1);
  std::size_t size = 0;
  while (size < line.size() && !is_space(line[size])) ++size;
  const std::string_view word = line.substr(0, size);
  line.remove_prefix(size);
  return word;
}

Index count_line_ends(std::string_view text);

/// Whole lines. The last has its line end, so a scan that stops at one needs no other bound.
struct TextBlock {
  std::string_view text;
  Index first_line = 1;
};

/// Hands out a source's text in order, without a byte-order mark, and as UTF-8 if it was UTF-16.
class TextReader {
 public:
  /// How many bytes of these whole lines make whole records.
  using Cut = std::function<std::size_t(std::string_view lines)>;

  TextReader(ByteSource& source, const TextSplit& split);
  ~TextReader();

  const std::string& name() const { return source_.name(); }
  std::string describe(std::string_view format) const { return source_.describe(format); }

  /// The next lines, which stay unread: enough to tell a layout by, whatever the split. Empty only
  /// at the end, and valid until the next call. A first line that is very long is cut short.
  std::string_view head();

  /// The number of the first unread line.
  Index line() const { return line_; }
  void skip_line();

  /// Reads all the rest. Each thread has a copy of `piece`, which `parse(block, piece)` fills while
  /// other threads do likewise. Then `merge(piece)` is called for one block at a time, in the
  /// file's order, while the block's text is still there. It throws the first block's fault.
  template <class Piece, class Parse, class Merge>
  void parse_blocks(const Piece& piece, const Parse& parse, const Merge& merge, const Cut& cut = {},
                    Index most_blocks = std::numeric_limits<Index>::max()) {
    struct alignas(128) Apart {
      Piece piece;
    };
    std::vector<Apart> own(useful_threads(), Apart{piece});
    run_blocks(
        std::ssize(own), [&](TextBlock block, Index thread) { parse(block, own[thread].piece); },
        [&](Index thread) { merge(own[thread].piece); }, cut, most_blocks);
  }

  /// Whether parse_blocks() left some text, because it had read `most_blocks`.
  bool has_more() { return !carry_.empty() || !head().empty(); }
  bool lacks_last_line_end() const { return lacks_last_line_end_; }  ///< once all is parsed
  Index blocks_a_piece() const { return split_.blocks_a_piece; }

 private:
  class Utf16;

  void refill();
  Index read(std::span<char> text);
  TextBlock take_block(GrowingArray<char>& buffer, const Cut& cut);
  Index useful_threads() const;
  void run_blocks(Index threads, const std::function<void(TextBlock, Index)>& parse,
                  const std::function<void(Index)>& merge, const Cut& cut, Index most_blocks);

  ByteSource& source_;
  TextSplit split_;
  std::unique_ptr<Utf16> utf16_;
  std::string ahead_;  ///< taken from the source, and unread from `at_` on
  std::size_t at_ = 0;
  bool ended_ = false;  ///< The source has no more than `ahead_`.
  std::string carry_;   ///< the start of a record that the last block cut off
  Index line_ = 1;
  bool lacks_last_line_end_ = false;
};

}  // namespace sparsetrain::parsing
