#pragma once

#include <string>
#include <string_view>

#include "dataset/dataset_contents.hpp"

// Brings a file of labels or weights into line with the data's rows and items.

namespace sparsetrain {

/// Gives the labels one row for each of the data's, by id where they have ids. Returns how many of
/// theirs the data lacks. Throws an InputError that calls a row's value a `noun`.
Index match_rows(Dataset::Contents& data, Labels& labels, std::string_view noun);

/// One for each of the data's rows. Throws an InputError unless they can weigh its loss.
Array<float> as_sample_weights(Dataset::Contents& data, Labels read);

// The parts of that check which serve rows that are seen some at a time.
Array<float> as_weights(const Labels& read);
void require_some_weight(std::string_view file, float greatest);

/// Whether labels and features that both have ids seem to name the same items.
bool are_same_items(const IdList& features, const IdList& labels);

/// Gives the features and their labels, whose columns have ids, one list of them.
void share_items(Dataset::Contents& data, Labels& labels);

}  // namespace sparsetrain
