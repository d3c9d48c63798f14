#pragma once

#include <string_view>

#include "io/file_contents.hpp"

// Tells LIBSVM text and its relatives by their first lines.

namespace sparsetrain::parsing {

inline std::string_view without_comment(std::string_view line) {
  return line.substr(0, line.find('#'));
}

bool is_libsvm(std::string_view head);
bool has_libsvm_labels(std::string_view head);

/// Whether the entries are field:index:value.
bool is_libffm(std::string_view head);

/// Whether each line starts with XGBoost's label:weight, which looks like an entry. Throws an
/// InputError if that is in doubt.
bool starts_with_weights(const std::string& file, std::string_view head,
                         const ReadOptions& options);

}  // namespace sparsetrain::parsing
