#pragma once

#include <functional>
#include <optional>

#include "tools/console.hpp"
#include "tools/flags.hpp"

// A command's part in a job of several ranks. One process alone counts as the first rank.

namespace sparsetrain::command {

/// Open MPI lets each of its tasks join once, and aborts a second program with no useful message.
void warn_of_second_join();

/// Under a launcher whose copies cannot join, the first trains alone. The others throw an
/// InputError.
void require_single_copy(Console& console);

void join_job(const std::optional<Ranks>& ranks, CommonFlags& flags);

/// It alone prints, and writes files.
bool is_first_rank(const CommonFlags& flags);

/// The others wait, so that an error stops them before they read any data.
void check_on_first_rank(const CommonFlags& flags, const std::function<void()>& check);

}  // namespace sparsetrain::command
