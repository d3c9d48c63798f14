#include <initializer_list>

#include "tests/io/text_support.hpp"

namespace sparsetrain::testing_text {
namespace {

using Texts = std::initializer_list<std::string_view>;

struct TextCase {
  std::string_view text;
  std::string_view result;  ///< or a part of the message, if it starts with "f: " or "..."
};
using TextCases = std::initializer_list<TextCase>;

template <class Read>
void expect_cases(const Read& read, TextCases cases) {
  for (const auto& [text, result] : cases) {
    SCOPED_TRACE(text);
    if (result.starts_with("f: ") || result.starts_with("...")) {
      EXPECT_THAT(read(text), ::testing::HasSubstr(result.substr(result[0] == '.' ? 3 : 0)));
    } else {
      EXPECT_EQ(read(text), result);
    }
  }
}

void expect_features(TextCases cases, const ReadOptions& options = {}) {
  expect_cases([&](std::string_view text) { return features(text, options); }, cases);
}

void expect_labels(const LabelledRows& rows, TextCases cases) {
  expect_cases([&](std::string_view text) { return labels(text, rows); }, cases);
}

TEST(Libsvm, ReadsEveryLayout) {
  expect_features({
      {"+1 1:0.5 3:-2\n-1 2:+1e1\n", "0.5 0 -2 / 0 10 0; 1 -1"},
      {"1 0:0 1:4\n0 3:0\n", "0 4 0 0 / 0 0 0 0; 1 0"},
      {"1 3:1 1:2 3:4 2:1 2:-1\n", "2 0 5; 1"},
      {"# note\n2 qid:18446744073709551615 1:1 # 9:9\n3 qid:-4\t2:1#x\n", "1 0 / 0 1; 2 3"},
      {"1 1:1e-60 2:1e-999 3:.5 0000000000000000000004:5.\n", "0 0 0.5 5; 1"},
      {"9007199254740993 1:1\n-9007199254740993 1:1\n",
       "1 / 1; 9007199254740993 -9007199254740993"},
      {"dog 1:1\ncat 1:2\ndog\n", "1 / 2 / 0; [cat|dog] 1 0 1"},
      {"2,0 1:1\n1, 2, 2 1:2\n 1:3\n", "1 / 2 / 3; 1 0 1 / 0 1 1 / 0 0 0"},
      {"sport,news 1:1\nnews 1:2\n", "1 / 2; [news|sport] 1 1 / 1 0"},
      {"1:1\n2:1\n", "1 0 / 0 1"},
      {"2 3 4\n0 1:1\n2 1:2\n", "0 1 0 / 0 2 0; 1 0 0 0 / 0 0 1 0"},
      {"2 3\n1:1\n0:2\n", "0 1 0 / 2 0 0"},
      {"# Column indices are zero-based\n1 1:1\n", "0 1; 1"},
  });
  expect_features({{"1 1:1\n", "0 1; 1"}}, {.index_base = 0});
  expect_features({{"1 2 1\n0 2:1\n", "0 1; 1"},
                   {"1 1:1\n1 0:0\n", "f: line 2: it has index 0"},
                   {"# Column indices are zero-based\n1 1:1\n", "f: line 1: it says that indices"}},
                  {.index_base = 1});
}

TEST(Libsvm, TellsEmptyRowsFromBlankLines) {
  expect_features({
      {"1 1:1\n \n\n0 \n", "1 / 0; 1 0"},
      {" \n0,1 1:1\n\n \n\t\n1 1:2\n \n", "0 / 1 / 0 / 2 / 0; 0 0 / 1 1 / 0 0 / 0 1 / 0 0"},
      {"1 1:1\n 1:2\nNA 1:3\n", "1 / 2 / 3; 1 nan nan"},
      {"2 1 1\n0 0:1\n \n0 0:2\n", "1 / 2; 1 / 1"},
      {"3 1 1\n0 0:1\n\n \n0 0:2\n", "1 / 0 / 2; 1 / 0 / 1"},
      {"4 1 1\n0 0:1\n\n0 0:2\n\n\n", "1 / 0 / 2 / 0; 1 / 0 / 1 / 0"},
      {"3 1 1\n0 0:1\n\n\n0 0:2\n", "f: its header gives 3 rows, but 2 follow"},
  });
  ByteSource source = bytes_in_memory("f", "1 1:1\n\n 1:2\n 1:3\n");
  EXPECT_EQ(read_text_labels(source, {}).first_unlabelled, "line 3");
}

TEST(Libsvm, NamesTheLineAndTheCause) {
  expect_features({
      {"1 1:1\r\n\r\n1 1:nan\r\n1 1:x\r\n", "f: line 3: the value \"nan\" is NaN"},
      {"1 1:1\r1 1:-inf\r", "f: line 2: the value \"-inf\" is NaN or infinite"},
      {"1 1:1e39\n", "...too large for float32"},
      {"1 1:1e99999\n", "...too large for float32"},
      {"1 1:+-1\n", "...is not a number"},
      {"1 1:0,5\n", "...Write decimals with a point"},
      {"1 1:1 2:", "f: line 1: a value is missing"},
      {"1 1:1 2", "f: line 1: \"2\" is not index:value"},
      {"1 -1:1\n", "...the index in \"-1:1\""},
      {"1 18446744073709551616:1\n", "...from 0 to 2^64 - 1"},
      {"1 1:1\n1 4294967297:1\n", "...--hash-features"},
      {"1 0:1 2147483647:1\n", "...--hash-features"},
      {"1 1:1\ninf 1:1\n", "f: line 2: the label \"inf\" is NaN or infinite"},
      {"0.5,2 1:1\n", "f: line 1: \"0.5\" is in a list of labels"},
      {"My export\n1 1:1\n", "f: line 1: \"export\" is not index:value"},
      {"Export\n1 1:1\n", "f: line 1: \"Export\" seems to be a title"},
      {"1 2 2\n0 2:1\n", "f: line 2: index 2 is beyond the header's 2 features"},
      {"1 2 2\n2 1:1\n", "f: line 2: \"2\" is in a list of labels"},
      {"1 2 2\n1 1:1\n1 1:1\n", "f: its header gives 1 rows, but 2 follow"},
  });
}

TEST(Libsvm, HashesIndicesAsTheyAreRead) {
  ByteSource source = bytes_in_memory("f", "1 18446744073709551615:2\n");
  const SparseMatrix matrix = read_text(source, {.hash_features = 1000}).matrix;
  EXPECT_EQ(matrix.columns, 1000);
  EXPECT_THAT(matrix.columns_of(0), ::testing::ElementsAre(hashed_column(UINT64_MAX, 1000)));
}

TEST(MatrixMarket, ReadsFreeFormatAndRefusesWhatDisagrees) {
  const auto read = [](std::string_view text) {
    return features(fmt::format("%%MatrixMarket matrix {}", text));
  };
  expect_cases(
      read,
      {{"COORDINATE Real General\n%\n\n 2\t2 3 \n2 1 1\n\n% x\n1  2 +2e0\n2 1 3", "0 2 / 4 0"},
       {"coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", "0 1 / 1 1"},
       {"array real skew-symmetric\n3 3\n1 2\n3\n", "0 -1 -2 / 1 0 -3 / 2 3 0"},
       {"coordinate real general\n1 2 0\n", "0 0"},
       {"coordinate complex general\n1 1 1\n1 1 1 0\n", "f: its values are complex"},
       {"coordinate real general\n2 2 2\n1 1 1\n", "f: its header gives 2 entries, but 1 follow"},
       {"array real symmetric\n2 2\n1\n2\n3\n4\n", "f: its header gives 3 entries, but 4 follow"},
       {"array real general\n2000000000 2000000000\n1\n", "...truncated"},
       {"coordinate real general\n2 2 1\n0 1 1\n", "f: line 3: the row index \"0\""},
       {"coordinate real general\n2 2 1\n1 3 1\n", "f: line 3: the column index \"3\""},
       {"coordinate real general\n2 2 1\n1 1\n", "f: line 3: a value is missing"},
       {"coordinate pattern general\n2 2 1\n1 1 5\n", "f: line 3: \"5\" follows a whole entry"},
       {"coordinate real general\n3000000000 2 0\n", "f: line 2: the matrix has 3000000000 rows"},
       {"coordinate real symmetric\n2 3 0\n", "...cannot be symmetric"},
       {"coordinate real\n2 3 0\n", "f: line 1: the banner"}});
  const std::string long_comment = "%" + std::string(400000, 'x') + "\r\n";
  EXPECT_THAT(read("array real general\n" + long_comment + "1 1\nx\n"),
              ::testing::HasSubstr("line 4: the value"));
}

TEST(Triplets, AreTheSameAsPeopleSaveThem) {
  for (const std::string_view text : Texts{
           "2,10,1.5\n1,9,2\n2,9,3\n",
           "userId,movieId,rating,timestamp\n2,10,1.5,99\n1,9,2,99\n2,9,1,99\n2,9,2,99",
           "\xEF\xBB\xBFwho,what,how high a rating\r\n2,10,1.5\r\n\r\n1,9,2\r\n,,\r\n2,9,3\r\n",
           "Ratings, March\rExported today,,\r\ruser,item,stars\r2,10,1.5\r1,9,2\r2,9,3\r",
           "Ratings\n2\t10\t1.5\n1\t9\t2\n2\t9\t3\n",
           "sep=;\nuser;item;rating;\n2;10;1,5;\n1;9;2;\n;;;\n2;9;3,000;\n",
           "2;10;1,5\n1;9;2,0\n2;9;3,0\n",
           "\"2\",\"10\",\"1,5\"\n \"1\" , 9 ,2\n2,\t9,\t3 \n",
           "# user item rating\n 2  10 1.5\n1\t9 2\n% note\n2 9 3\n",
           "2 10 1,5\n1 9 2,0\n2 9 3,0\n",
           "2::10::1.5::7\n1::9::2::7\n2::9::3::7\n",
           "2|10|1.5\n1|9|2\n2|9|3\n",
           ",user,item,rating\n0,2,10,1.5\n1,1,9,2\n2,2,9,3\n",
           ",2,10,1.5\n,1,9,2\n,2,9,3\n",
           "u,i,count\n2,10,1.5\nu,i,count\n1,9,2\n2,9,3\n",
           "user,item,time,rating\n2,10,99,1.5\n1,9,99,2\n2,9,99,3\n",
           "2,10,1.5,2020-01-01 12:30\n1,9,2,2020-01-01 12:31\n2,9,3,2020-01-01 12:32\n",
           "uid,iid,rating,x\n2,10,1.5,\"\"\"so\"\",\r\n7,7,7\n\"\n1,9,2,5\" wide\n2,9,3,a, b\n",
       }) {
    EXPECT_EQ(features(text), "[1|2] [9|10] 2 0 / 3 1.5") << text;
  }
}

TEST(Triplets, KeepIdsAsText) {
  expect_features({
      {"123 456,\"a,\",1\n123 456,b,2\n", "[123 456] [a,|b] 1 2"},
      {"\"a;\"\t1\t2\n", "[a;] [1] 2"},
      {"7,a,1\n007,a,2\n", "[7|007] [a] 1 / 2"},
      {"9007199254740993,a\n9007199254740992,a\n-1,a\n",
       "[-1|9007199254740992|9007199254740993] [a] 1 / 1 / 1"},
      {"\"Doe, J\",\"a\"\"b\",1\n#x,caf\xE9,2\n", "[#x|Doe, J] [a\"b|caf\xE9] 0 2 / 1 0"},
      {"ann\t\"Up\" (2009)\t1\n", "[ann] [\"Up\" (2009)] 1"},
      {"ann,tea\nbob,tea\n", "[ann|bob] [tea] 1 / 1"},
      {"customer,sku\nann,tea\nbob,jam\n", "[ann|bob] [jam|tea] 0 1 / 1 0"},
      {"node,peer\nu1,i2\nu1,i1\nu2,i1\n", "[u1|u2] [i1|i2] 1 1 / 1 0"},
      {"u1,i1\nu2,i2\n", "[u1|u2] [i1|i2] 1 0 / 0 1"},
      {"user,item,timestamp\nann,tea,964982703\n", "[ann] [tea] 1"},
      {"row,column,value\n0.5,1.5,2\n", "[0.5] [1.5] 2"},
  });
}

TEST(Triplets, AreNeverGuessedAt) {
  expect_features({
      {"ann,tea\nbob,jam\n", "f: line 1: \"ann\" and \"tea\" could be a header or data"},
      {"1;2;7\n1;3;1,250\n", "f: line 2: the comma in a number could mark decimals or group"},
      {"1;2;1.250\n1;3;2,5\n", "f: line 2: a number has a comma, but one on line 1 has a point"},
      {"u,i,rating\n1,2,3\n1,3,2,5\n", "f: line 3: it has 4 fields, but the header has 3"},
      {"1,2,3,5\n1,3,2,5\n1,4,2\n", "...it has 4 columns"},
      {"1,2,3\n1,3,4\n1,4", "f: line 3: it has 2 fields"},
      {"ann,tea,NA\nbob,jam,2\n", "f: line 1: the value \"NA\" is not a number"},
      {"ann,tea,lots\nann,jam,2\n", "f: line 1: the value \"lots\" is not a number"},
      {"1,2,3\n1,3,nan\n", "f: line 2: the value \"nan\" is NaN"},
      {"1,\"a\nb\",3\n1,2,3\n1,\"c,4\n2,3,4\n", "f: line 4: a quote is opened and not closed"},
      {"rating,user,item\n5,1,2\n", "...--user user --item item --value rating"},
      {"2 2 4\n1 1 7\n1 2 7\n2 1 7\n2 2 7\n", "f: line 1: it seems to give the rows, columns and"},
      {"%%MatrixMarket\xC2\xA0matrix array real general\n1 1\n5\n", "f: line 1: the banner"},
      {"user,item,rating\n", "f: it has no data below its header"},
      {"\n# nothing\n", "f: it has no data"},
      {"1\n0\n1\n", "f: it has a single column"},
      {"5.1,3.5,1.4\n4.9,3,1.4\n", "...column 1 holds fractions"},
      {"1,0,2,0,7\n0,3,0,0,1\n", "...it has 5 columns"},
      {"a,b,c,d,kind\n1,4,2,0,cat\n0,3,0,0,dog\n", "...--target kind"},
      {"x1,x2,x3\n4,7,2\n5,3,9\n", "...x1 is no heading of ids"},
      {"1,0,0\n0,1,0\n0,0,1\n", "...only 0 and 1"},
      {{"\x89HDF\r\n\x1a\n\0\0", 10}, "f: it is in no format that is read"},
  });
}

TEST(TextLabels, AreOneALine) {
  for (const std::string_view text :
       Texts{"1\n-2.5\n3\n", "\xEF\xBB\xBFprice\r\n+1\r\n\r\n-2.5\r\n3e0", " 1 \r\"-2.5\"\r3\r",
             "Prices, by shop\nprice\n1\n-2.5\n3\n", "1,\n-2.5,\n,\n3,\n", ",0\n7,1\n2,-2.5\n4,3\n",
             "id;price\n1;1\n2;-2,5\n3;3\n", "0,1\n1,-2.5\n2,3\n", "sep=,\nprice\n1\n-2.5\n3\n"}) {
    EXPECT_EQ(labels(text, {.count = 3}), "1 -2.5 3") << text;
  }
  expect_labels({.count = 3},
                {{"New York\nRome\nRome\n", "[New York|Rome] 0 1 1"},
                 {"city\nOslo\nRome\n\"Rome\"\n", "[Oslo|Rome] 0 1 1"},
                 {"Towns\nLabel\nOslo\nRome\nRome\n", "[Oslo|Rome] 0 1 1"},
                 {"Rome\nOslo\nRome\nRome\n", "[Oslo|Rome] 1 0 1 1"},
                 {"label\nOslo\nRome\n", "[Oslo|Rome] 0 1"},
                 {"y\nn\nn\n", "[n|y] 1 0 0"},
                 {"01\n1\n3+\n", "[01|1|3+] 0 1 2"},
                 {"deu\nnan\nNA\n", "[NA|deu|nan] 1 2 0"},
                 {"1\nNA\n2\n", "1 nan 2"},
                 {"price\n1\n2\nNA\n", "1 2 nan"},
                 {"price\n$5\n$7\n$5\n", "f: line 2: the label \"$5\" is not a number"},
                 {"price\n#DIV/0!\n1\n2\n", "f: line 2: the label \"#DIV/0!\" is not a number"},
                 {"1.5\n3-\n2.5\n", "f: line 2: the label \"3-\" is not a number"},
                 {"1\nnan\n2\n", "f: line 2: the label \"nan\" is NaN"},
                 {"1\n2\n3,5\n", "f: line 3: the label \"3,5\" could be a number or"},
                 {"1,5\n2,25\n7,5\n", "f: line 1: \"1,5\" could be two numbers"}});
}

TEST(TextLabels, AreTablesOrGoByIds) {
  expect_labels({}, {{"1,0\n0,1\n", "1 0 / 0 1"},
                     {"a,b\n1,5\n7,2\n", "1 5 / 7 2"},
                     {"1.5e0 0 2\n0 1 0\n", "1.5 0 2 / 0 1 0"},
                     {"a;b\n1,5;0\n0;2\n", "1.5 0 / 0 2"},
                     {",a,b\n0,1,0\n1,0,2\n", "1 0 / 0 2"},
                     {"id,label\n9,cat\n4,dog\n", "[4|9] [cat|dog] 1 0"},
                     {"a,b,c\n1,2,3\n4,x,6\n", "f: line 3: the value \"x\" is not a number"},
                     {"0,2 1:1\n1 99999999999:1\n", "1 0 1 / 0 1 0"},
                     {"2 3\n0:1 2:1\n1:1\n", "1 0 1 / 0 1 0"},
                     {"%%MatrixMarket matrix array real general\n2 1\n3\n4\n", "3 / 4"}});
  expect_labels({.count = 2, .have_ids = true},
                {{"1,5\n0,7\n", "[0|1] 7 5"},
                 {"bob,cat\nann,dog\n", "[ann|bob] [cat|dog] 1 0"},
                 {"who,pet\nbob,cat\nann,dog\n", "[ann|bob] [cat|dog] 1 0"},
                 {"id,text,label,note\nbob,hi,3,x\nann,yo,2,y\n", "[ann|bob] 2 3"},
                 {"label,id\n3,7\n2,8\n", "[7|8] 3 2"},
                 {"id,label\nbob,\nann,2\n", "[ann|bob] 2 nan"},
                 {"bob,cat\nann,dog\nbob,dog\ncy,\n", "[ann|bob|cy] [cat|dog] 0 1 / 1 1 / 0 0"},
                 {"user,item\nbob,007\nann,5\n", "[ann|bob] [5|007] 1 0 / 0 1"},
                 {"bob,9,4\nann,8,5\n", "[ann|bob] [8|9] 5 0 / 0 4"},
                 {"id,height,age\nbob,1.5,4\nann,2,5\n", "[ann|bob] 2 5 / 1.5 4"},
                 {"bob,1.5\nann,2\nbob,3\n", "f: line 1: the id \"bob\" has labels again"}});
}

}  // namespace
}  // namespace sparsetrain::testing_text
