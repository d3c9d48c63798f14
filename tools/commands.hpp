#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sparsetrain/ranks.hpp"

// Each command takes the arguments after its name, and returns its exit status or throws.

namespace sparsetrain::command {

using Arguments = std::vector<std::string>;

inline constexpr std::string_view kWhereToStart =
    "try sparsetrain --data table.csv --target COLUMN, or sparsetrain --help.";

int train(const Arguments& arguments, const std::optional<Ranks>& ranks);
int predict(const Arguments& arguments, const std::optional<Ranks>& ranks);
int evaluate(const Arguments& arguments, const std::optional<Ranks>& ranks);
int embed(const Arguments& arguments);
int similar(const Arguments& arguments);
int index(const Arguments& arguments);
int explain(const Arguments& arguments);
int parity(const Arguments& arguments);
int inspect(const Arguments& arguments);
int convert(const Arguments& arguments);
int devices(const Arguments& arguments);

}  // namespace sparsetrain::command
