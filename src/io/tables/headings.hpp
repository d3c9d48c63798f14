#pragma once

#include <string_view>

// What the words of a heading suggest. They decide only whether a file is plainly a log or labels,
// and which command a refusal offers.

namespace sparsetrain::parsing {

inline constexpr std::string_view kUserWords = "user uid customer visitor member";
inline constexpr std::string_view kItemWords =
    "item iid product movie book isbn sku stock artist song track";
inline constexpr std::string_view kValueWords = "value rating count weight score amount quantity";
inline constexpr std::string_view kLabelWords = "label class category target y outcome response";

/// Whether the heading's last word is one of these, in any case and with any plural s. The words of
/// "Book-Rating" and of "bookRating" are book and rating.
bool ends_in_word(std::string_view heading, std::string_view words);
bool has_word(std::string_view heading, std::string_view words);

/// Such as user_id, movieId, item or row.
bool is_id_heading(std::string_view heading);

/// Such as label, y or is_click.
bool names_labels(std::string_view heading);

/// What pandas or R writes above a data frame's index, or reads it back as.
bool is_index_heading(std::string_view heading);

}  // namespace sparsetrain::parsing
