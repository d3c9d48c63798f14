#include "encoding/cells.hpp"

#include <gmock/gmock.h>

#include "base/errors.hpp"
#include "base/ordered_work.hpp"
#include "encoding/table_encoding.hpp"

namespace sparsetrain {
namespace {

TEST(Cells, HoldNumbersAsPeopleWriteThem) {
  const std::vector<std::pair<std::string_view, std::optional<double>>> cases{
      {"7", 7},
      {"+7.0", 7},
      {"-0.0", 0},
      {"1e3", 1000},
      {"0.1", 0.1F},
      {"1700000001", 1700000001},
      {"TRUE", 1},
      {"False", 0},
      {"5%", 0.05F},
      {"$1,250", 1250},
      {"-$3.5", -3.5},
      {"1,234,567", 1234567},
      {"1,234.5", 1234.5},
      {"3 \xE2\x82\xAC", 3},
      {"inf", std::numeric_limits<float>::max()},
      {"1,250", {}},
      {"1,23.5", {}},
      {",123.5", {}},
      {"nan", {}},
      {"12x", {}},
      {"$", {}},
      {"", {}}};
  for (const auto& [text, number] : cases) EXPECT_EQ(number_in(text), number) << text;
}

TEST(Cells, HoldTimesInIso8601) {
  const std::vector<std::pair<std::string_view, std::optional<double>>> cases{
      {"1970-01-02", 86400},
      {"1969/12/31 23:59", -60},
      {"2024-02-29T12:00:01.999Z", 1709208001},
      {"2024-02-29 13:30:01+01:30", 1709208001},
      {"2024-02-29 07:00:01-0500", 1709208001},
      {"2023-02-29", {}},
      {"01-03-2024", {}},
      {"2024-01-01 x", {}},
      {"2024-01-01 10:00 pm", {}}};
  for (const auto& [text, seconds] : cases) EXPECT_EQ(time_in(text), seconds) << text;
}

TEST(Cells, HoldListsAsProgramsPrintThem) {
  for (const std::string_view text : {"a b|c", " a b | c", "['a b', 'c']", "['a b'\n 'c']",
                                      "[\"a b\",\"c\"]", "[a b, c]", "\037a b\037c"}) {
    std::vector<std::string_view> found;
    for (Elements list(text, '|'); const auto element = list.next();) found.push_back(*element);
    EXPECT_THAT(found, ::testing::ElementsAre("a b", "c")) << text;
  }
}

TEST(Cells, HaveOtherKeysInEachColumn) {
  KeyMap keys;
  Index most = 0;
  for (Index column = 0; column < 40; ++column) {
    for (int i = 0; i < 2048; ++i) {
      std::string id = "00000000";
      id[0] = static_cast<char>('0' + i % 8);
      id[3] = static_cast<char>('0' + i / 8 % 16);
      id[4] = static_cast<char>('0' + i / 128);
      most = std::max(
          {most, keys.add(key_of(column, id), 1), keys.add(key_of(column, std::int64_t{i}), 1)});
    }
  }
  EXPECT_EQ(most, 1);
  EXPECT_EQ(keys.size(), 40 * 4096);
  EXPECT_EQ(keys.find(key_of(39, "70000000")), 1);
  EXPECT_EQ(keys.find(key_of(40, "70000000")), 0);
}

TEST(OrderedWork, MergesEachStageInOrderAndThrowsTheFirstFault) {
  constexpr Index kThreads = 4;
  for (const Index faulty : {1000, 57}) {
    Index taken = 0;
    std::array<Index, kThreads> held{};
    std::array<Index, 3> merged{};
    const auto merge = [&](Index thread, Index stage) {
      EXPECT_EQ(held[thread], merged[stage]++);
      if (held[thread] >= faulty && stage == (held[thread] == faulty ? 2 : 0))
        refuse("block {}", held[thread]);
    };
    const OrderedWork work{[&](Index thread) { return (held[thread] = taken++) < 200; },
                           [](Index) {}, merge, 3};
    if (faulty > 200) {
      run_in_order(kThreads, work);
    } else {
      EXPECT_THAT([&] { run_in_order(kThreads, work); },
                  ::testing::ThrowsMessage<InputError>("block 57"));
    }
    EXPECT_EQ(merged[2], std::min<Index>(faulty + 1, 200));
  }
}

}  // namespace
}  // namespace sparsetrain
