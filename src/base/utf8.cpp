#include "base/utf8.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "sparsetrain/text.hpp"

namespace sparsetrain {

Index utf8_length(std::string_view text) {
  const auto byte = [&](Index i) {
    return i < std::ssize(text) ? static_cast<unsigned char>(text[i]) : 0;
  };
  const int first = byte(0);
  if (first < 0x80) return 1;
  if (first < 0xC2 || first > 0xF4) return 0;
  // The second byte's range rules out long spellings, surrogates and points past U+10FFFF.
  const int least = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  const int most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < least || byte(1) > most) return 0;
  const Index length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
  for (Index i = 2; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

bool is_utf8(std::string_view text) {
  while (!text.empty() && utf8_length(text) > 0) text.remove_prefix(utf8_length(text));
  return text.empty();
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const Index length = utf8_length(text);
    const std::string_view character = text.substr(0, std::max<Index>(length, 1));
    const bool controls = (character < " " && character != "\n") || character == "\x7F" ||
                          (character >= "\xC2\x80" && character < "\xC2\xA0");
    if (length > 0 && !controls) {
      shown += character;
    } else {
      for (const char part : character) {
        shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(part));
      }
    }
    text.remove_prefix(character.size());
  }
  return shown;
}

std::string significant(double number) {
  const double size = std::abs(number);
  if (size == 0 || !std::isfinite(size))
    return fmt::format("{:.4f}", std::isnan(size) ? size : number);
  if (size < 1e-4 || size >= 1e7) return fmt::format("{:.3e}", number);
  const auto power = static_cast<int>(std::floor(std::log10(size)));
  return fmt::format("{:.{}f}", number, power < 0 ? 3 - power : std::max(4 - power, 0));
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./,=@+:").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

std::string with_count(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

std::string shown_name(std::string_view name) {
  constexpr std::size_t kLongest = 60;
  const bool plain = !name.empty() && name.size() <= kLongest && printable(name) == name &&
                     name.find_first_of(" ,\"\n") == std::string_view::npos;
  if (plain) return std::string(name);
  return fmt::format("{:?}{}", name.substr(0, kLongest), name.size() > kLongest ? "..." : "");
}

}  // namespace sparsetrain
