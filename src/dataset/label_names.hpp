#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/dataset_info.hpp"
#include "io/tag_lists.hpp"

// What the names among a file's labels may stand for, other than one class each.

namespace sparsetrain {

/// If the names, which may be null, are lists of tags and the task allows those. Adds a note then.
std::optional<TagLists> tag_lists_for(const IdList* names, const std::string& file,
                                      const DataOptions& options, std::vector<std::string>& notes);

/// Warnings of classes that may be one, a missing label, or lists.
std::vector<std::string> doubts_about_names(const LabelStats& labels);

/// A warning of a class that has one row where all others have many, as a line of totals gives. Or
/// nothing.
std::vector<std::string> doubts_about_counts(const DatasetInfo& data);

}  // namespace sparsetrain
