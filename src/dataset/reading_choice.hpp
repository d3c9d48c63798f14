#pragma once

#include "io/file_contents.hpp"
#include "io/part_files.hpp"

// How a data set's files are to be read, by its options, its model and its first bytes.

namespace sparsetrain {

/// One that changes nothing, if there is no model.
const Encoding& model_encoding(const DataOptions& options);

/// Throws an InputError for options that are out of range, or do not go together.
ReadOptions read_options_for(const DataFiles& files, const DataOptions& options);

/// What the first parts show, unless the user or the model says.
std::optional<DataFormat> format_of(const PartFiles& data, const DataOptions& options);

}  // namespace sparsetrain
