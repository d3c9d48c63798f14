#include "io/formats/text_reader.hpp"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

namespace sparsetrain {

TextSplit TextSplit::into_pieces(Index bytes) {
  TextSplit split;
  if (bytes == 0) return split;
  const Index text_bytes = bytes / 2;  // "1:1 " takes twice as much in memory.
  split.block_bytes = std::clamp<Index>(text_bytes / 4, 1, split.block_bytes);
  split.blocks_a_piece = std::max<Index>(text_bytes / split.block_bytes, 1);
  split.threads = static_cast<int>(std::min<Index>(split.threads, split.blocks_a_piece));
  return split;
}

}  // namespace sparsetrain

namespace sparsetrain::parsing {
namespace {

/// A CR at the very end does not count, since an LF may follow it.
std::string_view whole_lines(std::string_view text) {
  if (text.ends_with('\r')) text.remove_suffix(1);
  while (!text.empty() && !is_line_end(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

std::string shown(std::string_view text) {
  constexpr std::size_t kLongest = 40;
  std::string quoted = "\"";
  for (const char c : text.substr(0, kLongest)) {
    const auto byte = static_cast<unsigned char>(c);
    quoted += byte >= ' ' && byte <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return quoted + (text.size() > kLongest ? "...\"" : "\"");
}

Index count_line_ends(std::string_view text) {
  const auto ends_line = [](char c, char next) {
    return static_cast<std::uint8_t>((c == '\n') | ((c == '\r') & (next != '\n')));
  };
  // Sums that fit a byte let the compiler use every lane of a vector.
  constexpr std::size_t kRun = 128;
  Index count = 0;
  for (; text.size() > kRun; text.remove_prefix(kRun)) {
    std::uint8_t in_run = 0;
    for (std::size_t i = 0; i < kRun; ++i) in_run += ends_line(text[i], text[i + 1]);
    count += in_run;
  }
  for (std::size_t i = 0; i < text.size(); ++i) {
    count += ends_line(text[i], i + 1 < text.size() ? text[i + 1] : '\0');
  }
  return count;
}

bool most_lines_are(std::string_view text, bool (*test)(std::string_view line)) {
  Index lead = 0;
  while (!text.empty()) {
    const std::string_view line = trimmed(take_line(text));
    if (!line.empty() && line[0] != '#') lead += test(line) ? 1 : -1;
  }
  return lead > 0;
}

class TextReader::Utf16 {
 public:
  Utf16() : converter_(iconv_open("UTF-8", "UTF-16")) {
    if (reinterpret_cast<std::intptr_t>(converter_) == -1) {
      fail("This system cannot decode UTF-16: {}. Save the file as UTF-8.", system_reason());
    }
  }
  ~Utf16() { iconv_close(converter_); }
  Utf16(const Utf16&) = delete;
  Utf16& operator=(const Utf16&) = delete;

  /// Keeps a character that is cut off for the next call.
  std::string decode(std::string_view file, std::string_view bytes, bool last) {
    undecoded_ += bytes;
    std::string text(2 * undecoded_.size(), '\0');
    char* in = undecoded_.data();
    char* out = text.data();
    std::size_t in_left = undecoded_.size();
    std::size_t out_left = text.size();
    iconv(converter_, &in, &in_left, &out, &out_left);
    if (in_left > (last ? 0 : 3)) {
      refuse_file(file, "it starts as UTF-16 text, but is damaged. Save it again, as UTF-8.");
    }
    undecoded_.erase(0, undecoded_.size() - in_left);
    text.resize(text.size() - out_left);
    return text;
  }

 private:
  iconv_t converter_;
  std::string undecoded_;
};

TextReader::TextReader(ByteSource& source, const TextSplit& split)
    : source_(source), split_(split) {
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF")) {
    utf16_ = std::make_unique<Utf16>();
  }
  refill();
  while (std::string_view(ahead_).substr(at_).starts_with("\xEF\xBB\xBF")) at_ += 3;
}

TextReader::~TextReader() = default;

void TextReader::refill() {
  ahead_.erase(0, std::exchange(at_, 0));
  const std::size_t wanted =
      std::min<std::size_t>(kHeadBytes, source_.size().value_or(kHeadBytes)) + 1;
  std::string bytes(wanted, '\0');
  bytes.resize(source_.read_some(std::as_writable_bytes(std::span(bytes))));
  ended_ = bytes.size() < wanted;
  ahead_ += utf16_ ? utf16_->decode(name(), bytes, ended_) : bytes;
}

std::string_view TextReader::head(std::size_t bytes) {
  while (!ended_ && ahead_.size() - at_ < bytes) refill();
  const std::string_view text = std::string_view(ahead_).substr(at_);
  if (ended_) return text;
  const std::string_view lines = whole_lines(text);
  return lines.empty() ? text : lines;
}

void TextReader::skip_line() {
  for (bool at_end = false; !at_end;) {
    const std::string_view text = head();
    std::string_view rest = text;
    const std::size_t length = take_line(rest).size();
    // Where a long line was cut short, its last byte may be half of a CRLF.
    at_end = ended_ || length + 1 < text.size() || text.ends_with('\n') ||
             at_ + text.size() < ahead_.size();
    at_ += at_end ? text.size() - rest.size() : length;
  }
  ++line_;
}

Index TextReader::read(std::span<char> text) {
  std::size_t done = 0;
  for (;;) {
    const std::size_t copied = ahead_.copy(text.data() + done, text.size() - done, at_);
    at_ += copied;
    done += copied;
    if (done == text.size() || ended_) return static_cast<Index>(done);
    if (!utf16_) {
      return static_cast<Index>(done) +
             source_.read_some(std::as_writable_bytes(text.subspan(done)));
    }
    refill();
  }
}

TextBlock TextReader::take_block(GrowingArray<char>& buffer, const Work& work) {
  buffer.truncate(0);
  buffer.append(carry_);
  carry_.clear();
  std::string_view text;
  for (Index wanted = split_.block_bytes; text.empty(); wanted = buffer.size()) {
    if (buffer.size() >= work.longest_record) {
      refuse_line(name(), line_,
                  "it goes on for over {}, which is the limit. Close any quote that is open, or "
                  "shorten the line.",
                  readable_bytes(static_cast<double>(work.longest_record)));
    }
    wanted = std::min(wanted, work.longest_record - buffer.size());
    const Index missing = wanted - read(buffer.extend(wanted));
    buffer.truncate(buffer.size() - missing);
    if (buffer.empty()) return {};
    if (missing > 0 && buffer[buffer.size() - 1] != '\n') {
      lacks_last_line_end_ = buffer[buffer.size() - 1] != '\r';
      buffer.push_back('\n');
    }
    const std::string_view all(buffer.data(), buffer.size());
    text = whole_lines(all);
    if (work.cut && missing == 0) text = text.substr(0, work.cut(text));
    if (!text.empty()) carry_ = all.substr(text.size());
  }
  return {text, std::exchange(line_, line_ + count_line_ends(text))};
}

Index TextReader::useful_threads() const {
  if (!ended_) return split_.threads;
  return std::clamp<Index>(std::ssize(ahead_) / split_.block_bytes, 1, split_.threads);
}

// Reading, decompressing and merging all overlap the other threads' parsing.
void TextReader::run_blocks(const Work& work) {
  const Index threads = useful_threads();
  std::vector<TextBlock> blocks(threads);
  std::vector<GrowingArray<char>> buffers;
  buffers.reserve(threads);
  for (Index thread = 0; thread < threads; ++thread) buffers.emplace_back(name());
  const auto take = [&](Index thread) {
    if (work.goes_on && !work.goes_on()) return false;
    blocks[thread] = take_block(buffers[thread], work);
    return !blocks[thread].text.empty();
  };
  run_in_order(threads, {take, [&](Index thread) { work.parse(blocks[thread], thread); },
                         work.merge, work.stages});
}

}  // namespace sparsetrain::parsing
