#include <fmt/format.h>

#include <cmath>

#include "io/formats.hpp"
#include "io/tables/table_reader.hpp"
#include "io/tag_lists.hpp"
#include "tests/fuzz/targets.hpp"

namespace sparsetrain::fuzz {
namespace {

template <class Values>
void append_bytes(std::string& digest, const Values& values) {
  for (const auto& value : values)
    digest.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string digest_of(const std::shared_ptr<const IdList>& ids, Index count) {
  if (!ids) return "";
  require(ids->size() == count, "an id for each row or column");
  for (Index i = 0; i < count; ++i) require(ids->find((*ids)[i]) == i, "ids are found");
  std::string digest = ids->text();
  append_bytes(digest, ids->ends());
  return digest;
}

std::string digest_of(const SparseMatrix& matrix) {
  require_finished(matrix);
  std::string digest = fmt::format("{} {}", matrix.rows, matrix.columns);
  // A header may declare millions of empty rows.
  if (matrix.rows < 10000) append_bytes(digest, matrix.offsets);
  append_bytes(digest, matrix.indices);
  append_bytes(digest, matrix.values);
  return digest;
}

std::string digest_of(const Labels& labels) {
  require(labels.rows() > 0, "labels have rows");
  std::string digest = labels.first_unlabelled + digest_of(labels.row_ids, labels.rows());
  if (labels.matrix) {
    return digest + digest_of(*labels.matrix) +
           digest_of(labels.column_ids, labels.matrix->columns);
  }
  for (const long double number : labels.numbers) {
    require(!std::isinf(number), "labels are not infinite");
    if (labels.names) require(!(number < 0 || number >= labels.names->size()), "names exist");
    digest += fmt::format(" {}", static_cast<double>(number));
  }
  return labels.names ? digest + digest_of(labels.names, labels.names->size()) : digest;
}

std::string digest_of(const FileContents& contents) {
  const SparseMatrix& matrix = contents.matrix;
  std::string digest = digest_of(matrix) + digest_of(contents.row_ids, matrix.rows) +
                       digest_of(contents.column_ids, matrix.columns);
  if (!contents.labels) return digest;
  require(contents.labels->rows() == matrix.rows, "a label for each row");
  return digest + digest_of(*contents.labels);
}

/// Reads the text whole and in blocks of a few bytes, which must give the same result or message.
template <class Read>
void read_both_ways(std::string_view text, const Read& read) {
  bool refused = false;
  const auto outcome = [&](Index block_bytes) -> std::string {
    try {
      ByteSource source = bytes_in_memory("input", text);
      return digest_of(read(source, TextSplit{1, block_bytes}));
    } catch (const InputError& error) {
      refused = true;
      return error.what();
    }
  };
  const std::string whole = outcome(std::ssize(text) + 1);
  // What memory is left can change between the two.
  if (!refused || whole.find("memory") == std::string::npos) {
    require(whole == outcome(1 + std::ssize(text) % 13), "blocks change nothing");
  }
  if (refused) throw InputError(whole);
}

void read_features(std::string_view text, const ReadOptions& options) {
  read_both_ways(text, [&](ByteSource& source, const TextSplit& split) {
    return read_text(source, options, split);
  });
}

// The options follow from the length, so that an input is a plain file.
void fuzz_libsvm(std::string_view text) {
  ReadOptions options;
  if (text.size() % 7 == 0) options.index_base = 0;
  if (text.size() % 7 == 1) options.index_base = 1;
  if (text.size() % 3 == 0) options.hash_features = 16;
  read_features(text, options);
}

void fuzz_text_features(std::string_view text) { read_features(text, {}); }

void fuzz_log(std::string_view text) {
  ReadOptions options;
  if (text.size() % 5 == 0) options.columns = {.user = "2", .item = "1"};
  if (text.size() % 5 == 1) options.columns.format = DataFormat::kLists;
  read_features(text, options);
}

/// Learns the encoding, and then reads the text again as the model's data.
void read_table(std::string_view text, DataOptions options) {
  if (text.size() % 3 == 0) options.hash_features = 64;
  read_both_ways(text, [&](ByteSource& /*once*/, const TextSplit& split) {
    const parsing::TableParts parts{
        "input", 1, [&](Index, const parsing::TableHints& hints, const parsing::TableUse& use) {
          open_table(bytes_in_memory("input", text), hints, use, split);
        }};
    parsing::TableReader first(parts, options);
    FileContents contents = first.read(0, {});
    const Encoding& encoding = first.plan().encoding;
    require(std::ranges::all_of(encoding.table->columns, &TableColumn::is_possible),
            "a model could keep its columns");
    DataOptions later = options;
    later.model =
        Schema{.features = first.plan().features, .encoding = std::make_shared<Encoding>(encoding)};
    later.learns_values = true;
    parsing::TableReader second(parts, later);
    const FileContents again = second.read(0, {});
    // The model's names may settle a doubtful header or delimiter otherwise.
    const auto layout_of = [](const parsing::TableReader& reader) {
      const std::string& reading = reader.plan().notes.front();
      return reading.substr(0, reading.find('\n'));
    };
    require(layout_of(second) != layout_of(first) || again.matrix.rows != contents.matrix.rows ||
                digest_of(again) == digest_of(contents),
            "the model encodes as training did");
    return contents;
  });
}

void fuzz_table(std::string_view text) {
  ColumnOptions columns{.target = {"1"}};
  if (text.size() % 7 == 0) columns.lists = {"2"};
  if (text.size() % 7 == 1) columns.text = {"2"};
  if (text.size() % 7 == 2) columns.id = "2";
  read_table(text, {.columns = columns});
}

void fuzz_vw(std::string_view text) { read_table(text, {.columns = {.format = DataFormat::kVw}}); }

void fuzz_text_labels(std::string_view text) {
  LabelledRows rows{.have_ids = text.size() % 3 == 0, .wants_lists = text.size() % 5 == 0};
  if (text.size() % 2 == 0) rows.count = 3;
  read_both_ways(text, [&](ByteSource& source, const TextSplit& split) {
    Labels labels = read_text_labels(source, rows, split);
    const auto separator =
        labels.names
            ? list_separator(*labels.names, rows.wants_lists ? Lists::kExpected : Lists::kIfPlain)
            : std::nullopt;
    return separator ? TagLists(*labels.names, *separator, nullptr).split(labels)
                     : std::move(labels);
  });
}

std::vector<std::string> libsvm_seeds() {
  return {"# a comment\n+1 qid:7 1:0.5 3:-2e-3 # note\n-1 9:1 2:4 2:1e-60\r\n",
          "4 10 5\n0,4 1:1 9:2\n \n 3:1\n2, 3 2:0\n",
          "3 4 2\n\n1 1:1\n\n",
          "\xEF\xBB\xBFnews,sport 2:1\rcat 000000000000000000007:+1.5\r",
          "# Column indices are one-based\nNA 1:1\n2.5 4:3",
          "1 0:3:1 1:20:0.5\n0 0:4:1 1:21:2\n",
          "-1:2 3:1 5:1\n1:1 2:1\n1:0.5 4:2\n-1:1 9:1\n"};
}

std::vector<std::string> matrix_market_seeds() {
  return {"%%MatrixMarket matrix coordinate real general\n% note\n2 3 2\n1 1 0.5\n2 3 -1e3\n",
          "%%MatrixMarket matrix coordinate pattern symmetric\r\n3 3 2\r\n2 1\r\n3 3\r\n",
          "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1 2\n3\n",
          "%%MatrixMarket matrix array real general\n2 2\n1\n0\n2.5\n4"};
}

std::vector<std::string> triplet_seeds() {
  return {"Ratings\n\nuserId,movieId,rating,note\n1,10,4.5,\"a\nb\"\n2,\"x\"\"y\",3,\n,,,\n",
          "sep=;\r\nann;tea;2,5\r\nbob;tea;1,250\r\n",
          "1::20::5::978300760\n2::20::3::978300761\n",
          "# edges\n1 2\n2\t3\n",
          "user,items\n1,\"a,b,c\"\n2,\"b,a\"\n3,c\n,d\n4,\"c,b\"\n",
          ",user,item,timestamp,rating\n0,a,b,99,1\n1,a,c,98,2\n",
          {"\xFF\xFE"
           "1\0\t\0"
           "2\0\n\0",
           10}};
}

std::vector<std::string> table_seeds() {
  return {
      "y,tags,age,day,note\n1,a|b,31,2024-02-29T10:00:00.5+01:00,\"big, red "
      "dog\"\n0,b,NA,2024-03-01,a red cat sat\n1,\"['a', 'b']\",\"$1,250.5\",,the big cat ran\n",
      "1\t5\t\t68fd\n0\t5\t2,5\t68fd\n0\t7\t3\t05db\n1\t7\t4\t05db\n",
      "Title\nlabel;v;ok\ncat;[0.5 1.5];True\ndog;[0.5, 1.5];False\ncat;[];True\n"};
}

std::vector<std::string> vw_seeds() {
  return {"1 2.5 'tag|user:2 a b:0.5 |item 7\n-1 | x y:-1e3\n", "| a b\n3 1 0 id|f c:2|g d\n"};
}

std::vector<std::string> label_seeds() {
  return {"spam,toxic\nTrue,False\nFalse,True\nTrue,True\n",
          "Export\nlabel\n1\n-2.5\nNA\n",
          "pet\ncat\n\"big, dog\"\ncat\n",
          "id,label\nu1,cat\nu2,dog\nu1,dog\n",
          ",0\n0,3\n1,4\n2,\n",
          "id;a;b\n7;1,5;0\n3;2,25;1\n",
          "user,item,rating\n1,2,3\n1,4,5\n",
          "0.5,1.5\n2.5,0\n1,1\n"};
}

}  // namespace

std::vector<Target> text_targets() {
  return {{"libsvm", fuzz_libsvm, libsvm_seeds},
          {"matrix_market", fuzz_text_features, matrix_market_seeds},
          {"logs", fuzz_log, triplet_seeds},
          {"tables", fuzz_table, table_seeds},
          {"vw", fuzz_vw, vw_seeds},
          {"text_labels", fuzz_text_labels, label_seeds}};
}

}  // namespace sparsetrain::fuzz
