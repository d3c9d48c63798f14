#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.hpp"
#include "base/growing_array.hpp"
#include "base/machine.hpp"
#include "base/ordered_work.hpp"
#include "base/scanning.hpp"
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

Index count_line_ends(std::string_view text);

/// Whether over half of the lines pass the test, of those that are neither blank nor comments.
bool most_lines_are(std::string_view text, bool (*test)(std::string_view line));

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
  /// at the end, and valid until the next call. A first line beyond `bytes` is cut short.
  std::string_view head(std::size_t bytes = kHeadBytes);
  static constexpr std::size_t kHeadBytes = std::size_t{1} << 17;

  /// The number of the first unread line.
  Index line() const { return line_; }
  void skip_line();

  /// Reads all the rest. Each thread has a copy of `piece`, which `parse(block, piece)` fills while
  /// other threads do likewise. Then `merge(piece)` is called for one block at a time, in the
  /// file's order, while the block's text is still there. It throws the first block's fault.
  template <class Piece, class Parse, class Merge>
  void parse_blocks(const Piece& piece, const Parse& parse, const Merge& merge,
                    Index most_blocks = std::numeric_limits<Index>::max()) {
    struct alignas(128) Apart {
      Piece piece;
    };
    std::vector<Apart> own(useful_threads(), Apart{piece});
    run_blocks({.parse = [&](TextBlock block, Index thread) { parse(block, own[thread].piece); },
                .merge = [&](Index thread, Index) { merge(own[thread].piece); },
                .goes_on = [&] { return most_blocks-- > 0; }});
  }

  struct Work {
    std::function<void(TextBlock, Index thread)> parse;
    std::function<void(Index thread, Index stage)> merge;
    Index stages = 1;                 ///< as in OrderedWork
    std::function<bool()> goes_on{};  ///< asked before each block
    Cut cut{};
    Index longest_record = std::numeric_limits<Index>::max();  ///< in bytes
  };

  /// What parse_blocks() does, on useful_threads().
  void run_blocks(const Work& work);
  Index useful_threads() const;

  /// Whether parse_blocks() left some text, because it had read `most_blocks`.
  bool has_more() { return !carry_.empty() || !head().empty(); }
  bool lacks_last_line_end() const { return lacks_last_line_end_; }  ///< once all is parsed
  Index blocks_a_piece() const { return split_.blocks_a_piece; }

 private:
  class Utf16;

  void refill();
  Index read(std::span<char> text);
  TextBlock take_block(GrowingArray<char>& buffer, const Work& work);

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
