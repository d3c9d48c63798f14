// Formats that are known but not read. Unless they were named, most would pass for delimited text.

#include <algorithm>
#include <array>

#include "io/formats/numbers.hpp"
#include "io/formats/text_formats.hpp"

namespace sparsetrain::parsing {
namespace {

struct Foreign {
  bool (*recognises)(std::string_view head);
  std::string_view message;
  bool could_be_table = false;
};

bool is_tar(std::string_view head) {
  return head.size() > 262 && head.substr(257).starts_with("ustar") && head.find('\0') < 257;
}

bool is_other_columnar(std::string_view head) {
  return head.find('\0') != std::string_view::npos &&
         (head.starts_with("ORC") || head.starts_with("Obj\x01") || head.starts_with("ARROW1") ||
          head.starts_with("FEA1"));
}

bool is_json(std::string_view head) {
  const std::size_t start = head.find_first_not_of("[ \t\r\n");
  if (start == std::string_view::npos || head[start] != '{') return false;
  const std::size_t key = head.find_first_not_of(" \t\r\n", start + 1);
  return key != std::string_view::npos && (head[key] == '"' || head[key] == '\'');
}

bool is_arff(std::string_view head) {
  while (!head.empty()) {
    std::string_view line = take_line(head);
    const std::string_view word = take_word(line);
    if (!word.empty() && word[0] != '%') return is_word(word, "@relation");
  }
  return false;
}

/// Lines of labels alone are read as labels.
bool is_fasttext_line(std::string_view line) {
  if (!line.starts_with("__label__") || is_libsvm(line)) return false;
  std::string_view word;
  while ((word = take_word(line)).starts_with("__label__")) {
  }
  return !word.empty();
}

bool is_spark_point(std::string_view line) {
  const std::size_t comma = line.find(',');
  return line.starts_with('(') && line.ends_with(')') && comma != std::string_view::npos &&
         is_numeral(line.substr(1, comma - 1)) && line.find('[') != std::string_view::npos;
}

bool is_uci_bag_of_words(std::string_view head) {
  for (int size = 0; size < 3; ++size) {
    if (!whole_from(trimmed(take_line(head)))) return false;
  }
  std::string_view entry = take_line(head);
  return whole_from(take_word(entry)) && whole_from(take_word(entry)) && whole_from(trimmed(entry));
}

/// Whether it has words, and each ends in a colon and a number.
bool holds_pairs(std::string_view words) {
  if (trimmed(words).empty()) return false;
  for (std::string_view word; !(word = take_word(words)).empty();) {
    const std::size_t colon = word.rfind(':');
    if (colon == std::string_view::npos || !real_from<double>(word.substr(colon + 1))) return false;
  }
  return true;
}

bool has_bare_query_id(std::string_view line) {
  return real_from<double>(take_word(line)) && whole_from(take_word(line)) && holds_pairs(line);
}

bool has_commas_between_entries(std::string_view line) {
  std::string spaced(line);
  std::ranges::replace(spaced, ',', ' ');
  std::string_view words = spaced;
  return !is_libsvm(line) && line.find(',') > line.find(':') &&
         real_from<double>(take_word(words)) && holds_pairs(words) && is_libsvm(spaced);
}

bool has_named_features(std::string_view line) {
  return real_from<double>(take_word(line)) && holds_pairs(line) && !is_digit(trimmed(line)[0]) &&
         !is_libsvm(line);
}

constexpr std::array<Foreign, 11> kForeign{{
    {is_tar, "it is a tar archive. Unpack it with tar -xf, and name the file or the folder in it."},
    {is_other_columnar,
     "it is ORC, Avro or Feather, which are not read. Save it as Parquet or CSV."},
    {[](std::string_view head) { return head.starts_with("version https://git-lfs"); },
     "it is a Git LFS pointer, not the data. Run git lfs pull."},
    {is_json,
     "it is JSON or JSON Lines, which is not read. Save it as Parquet or CSV, as with "
     "pandas.read_json(name, lines=True).to_parquet(new_name)."},
    {is_arff,
     "it is ARFF, which is not read. Save it as CSV or, if it is sparse, as LIBSVM text: Weka has "
     "savers for both."},
    {[](std::string_view head) { return most_lines_are(head, is_fasttext_line); },
     "it is fastText's text, which is not read. Save a CSV file with the columns label and text, "
     "and give --target label --text text; or vectorize it."},
    {[](std::string_view head) { return most_lines_are(head, is_spark_point); },
     "it is Spark's LabeledPoint text, which is not read. Save the data frame with write.parquet, "
     "and give --target label."},
    {is_uci_bag_of_words,
     "it starts with three lines of sizes, as UCI's bags of words do. Remove them, as with tail -n "
     "+4."},
    {[](std::string_view head) { return most_lines_are(head, has_bare_query_id); },
     "it looks like LIBSVM text, but the second field of a line has no colon. If that is a query's "
     "id, write it as qid:N.",
     true},
    {[](std::string_view head) { return most_lines_are(head, has_commas_between_entries); },
     "it looks like LIBSVM text, but has commas between its entries. Replace them with spaces.",
     true},
    {[](std::string_view head) { return most_lines_are(head, has_named_features); },
     "it looks like LIBSVM text, but its indices are names, and must be whole numbers. Put \" | \" "
     "after each label, which makes it Vowpal Wabbit's text, where names are read.",
     true},
}};

}  // namespace

void refuse_foreign(const std::string& file, std::string_view head, bool is_table) {
  for (const Foreign& format : kForeign) {
    if (!(format.could_be_table && is_table) && format.recognises(head))
      refuse_file(file, "{}", format.message);
  }
  if (const std::size_t nul = head.find('\0'); nul != std::string_view::npos) {
    refuse_file(file,
                "it is in no format that is read: it starts with {}, and the NUL byte on line {} "
                "is not text. Save it with scipy.sparse.save_npz or numpy.save, as Parquet, or as "
                "LIBSVM, Matrix Market or CSV text in "
                "UTF-8. It may be compressed by gzip, bzip2, zstd, xz or zip.",
                shown(head.substr(0, 8)), 1 + count_line_ends(head.substr(0, nul)));
  }
}

}  // namespace sparsetrain::parsing
