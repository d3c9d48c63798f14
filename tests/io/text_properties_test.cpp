#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <random>

#include "sparse/reorder.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/io/text_support.hpp"

namespace sparsetrain::testing_text {
namespace {

/// With empty rows and columns, and values of any normal float.
SparseMatrix any_small_matrix(std::mt19937& random) {
  const auto rows = static_cast<Index>(1 + random() % 9);
  const auto columns = static_cast<Index>(1 + random() % 9);
  std::vector<std::int32_t> row_of;
  std::vector<std::int32_t> column_of;
  std::vector<float> values;
  for (Index param = 0; param < rows * columns; ++param) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    if (random() % 4 != 0 || !std::isnormal(value)) continue;
    row_of.push_back(static_cast<std::int32_t>(param / columns));
    column_of.push_back(static_cast<std::int32_t>(param % columns));
    values.push_back(value);
  }
  return group_by_row(rows, columns, row_of, column_of, values);
}

std::shared_ptr<const IdList> awkward_ids(Index count, std::mt19937& random) {
  constexpr std::string_view kBytes = "ab7 \t\r\n\",;:|#%\xE9";
  auto ids = std::make_shared<IdList>();
  while (ids->size() < count) {
    std::string id(1 + random() % 4, ' ');
    for (char& c : id) c = kBytes[random() % kBytes.size()];
    ids->add(id);
  }
  ids->sort();
  return ids;
}

std::string text_written_by(decltype(Format::write) write, const RowsToWrite& rows) {
  const std::filesystem::path path = fuzz::scratch_path("written.txt");
  ByteSink sink(path);
  write(sink, rows);
  sink.commit();
  return fuzz::file_bytes(path);
}

TEST(TextFiles, ReadBackWhatWasWritten) {
  std::mt19937 random(0);
  for (int round = 0; round < 20; ++round) {
    const auto matrix = std::make_shared<const SparseMatrix>(any_small_matrix(random));
    const auto row_ids = awkward_ids(matrix->rows, random);
    const auto column_ids = awkward_ids(matrix->columns, random);
    const auto amounts = std::make_shared<Labels>(Labels{"y", Array<long double>(matrix->rows)});
    for (long double& number : amounts->numbers) number = static_cast<double>(random()) / 7 - 1e8;
    if (matrix->rows > 1) amounts->numbers[1] = NAN;
    FormulaMarker formulas;
    RowsToWrite rows{matrix->rows,
                     matrix->columns,
                     matrix->nonzeros(),
                     [&](Index) { return RowsToWrite::Chunk{matrix, amounts}; },
                     1,
                     row_ids.get(),
                     column_ids.get(),
                     &formulas};
    const Format& table = format_to_write(round % 2 == 0 ? "x.csv" : "x.tsv");

    EXPECT_EQ(features(text_written_by(format_to_write("x.mtx").write, rows)), spelt(*matrix));
    EXPECT_EQ(features(text_written_by(format_to_write("x.svm").write, rows)),
              spelt(*matrix) + "; " + spelt(*amounts));
    EXPECT_EQ(features(text_written_by(table.write, rows)),
              spelt(row_ids) + spelt(column_ids) + spelt(*matrix));
    if (round % 4 < 2) amounts->row_ids = row_ids;
    rows.columns = 1;
    rows.row_ids = amounts->row_ids.get();
    EXPECT_EQ(labels(text_written_by(table.write_labels, rows),
                     {.have_ids = amounts->row_ids != nullptr}),
              spelt(*amounts));
  }
}

std::string as_utf16(std::string_view ascii, bool big_endian) {
  std::string wide = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : ascii) wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return wide;
}

// Longer than the head that a layout is told by, so that blocks come from the source itself.
TEST(TextFiles, LongOnesKeepTheirSumsAndLineNumbersWithAnyLineEnds) {
  std::mt19937 random(1);
  constexpr int kLines = 3000;
  std::string text = "user,item,rating,note\n";
  int sums[2][2] = {};
  for (int line = 0; line < kLines; ++line) {
    const auto row = random() % 2;
    const auto column = random() % 2;
    sums[row][column] += line;
    text += fmt::format("u{},i{},{},\"{}\"{}", row, column, line, std::string(random() % 80, ','),
                        std::array{"\n", "\r\n", "\r"}[random() % 3]);
  }
  const std::string expected =
      fmt::format("[u0|u1] [i0|i1] {} {} / {} {}", sums[0][0], sums[0][1], sums[1][0], sums[1][1]);
  EXPECT_EQ(features(text), expected);
  EXPECT_EQ(features(as_utf16(text, true)), expected);
  EXPECT_THAT(features(text + "u0,i0,x,\n" + text + "u0,i0,y,\n"),
              ::testing::StartsWith(fmt::format("f: line {}: the value \"x\"", kLines + 2)));
}

TEST(TextFiles, Utf16BecomesUtf8) {
  const std::string start = as_utf16("1\t", false);
  EXPECT_EQ(features(start + std::string("\xE9\0\x3D\xD8\0\xDE", 6)),
            "[1] [\xC3\xA9\xF0\x9F\x98\x80] 1");
  EXPECT_THAT(features(start + "\x3D\xD8"), ::testing::HasSubstr("UTF-16 text, but is damaged"));
}

TEST(IdList, AgreesWithAMapBeforeAndAfterSorting) {
  std::mt19937 random(2);
  IdList ids;
  std::map<std::string, std::int32_t> known;
  EXPECT_EQ(ids.find("x"), IdList::kUnknown);
  for (int i = 0; i < 3000; ++i) {
    const std::string id =
        fmt::format("{}{}", random() % 2 ? "a long prefix" : "\xE9", random() % 999);
    const auto next = static_cast<std::int32_t>(known.size());
    ASSERT_EQ(ids.add(id), known.emplace(id, next).first->second);
  }
  const std::vector<std::int32_t> moved_to = ids.sort();
  std::int32_t position = 0;
  for (const auto& [id, before] : known) {
    ASSERT_EQ(moved_to[before], position);
    ASSERT_EQ(ids[position], id);
    ASSERT_EQ(ids.find(id), position++);
  }
  EXPECT_EQ(ids.find("x"), IdList::kUnknown);
}

}  // namespace
}  // namespace sparsetrain::testing_text
