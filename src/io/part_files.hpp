#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// A file, a folder or a pattern, and the files that it stands for. An empty name has none.
struct PartFiles {
  /// Throws an InputError if a folder or a pattern has no parts.
  explicit PartFiles(const std::filesystem::path& given);

  bool is_one_file() const { return files.empty() || (files.size() == 1 && files[0] == name); }

  /// A sentence on numbers that the parts' names skip, or nothing.
  std::string gaps_warning() const;

  std::string name;
  std::vector<std::filesystem::path> files;
};

/// Negative for what cannot be read twice, such as a pipe.
Index size_of_part(const std::filesystem::path& path);

struct DataFiles {
  PartFiles data;
  PartFiles labels;
  PartFiles weights;

  bool are_single() const {
    return data.is_one_file() && labels.is_one_file() && weights.is_one_file();
  }
  bool labels_are_data() const;
};

}  // namespace sparsetrain
