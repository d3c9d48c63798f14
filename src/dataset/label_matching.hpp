#pragma once

#include <optional>
#include <string_view>

#include "dataset/dataset_info.hpp"

// Brings a file of labels or weights into line with the data's rows and items.

namespace sparsetrain {

/// Throws an InputError, which calls a row's value a `noun`, unless `rows` is the data's number.
/// `labels` may be only some of them.
void require_one_a_row(const DatasetInfo& data, const Labels& labels, Index rows,
                       std::string_view noun);

/// Throws an InputError if the labels have ids that a table has too, and --id does not name them.
void require_id_flag(const DatasetInfo& data, const Labels& labels);

/// Gives the labels one row for each of the data's, by id where they have ids. Returns how many of
/// theirs the data lacks. Throws an InputError.
Index match_rows(DatasetInfo& data, Labels& labels, std::string_view noun);

/// Throws an InputError unless they can weigh a loss.
std::shared_ptr<const RowValues> as_weights(const Labels& read);

/// Like as_weights(), but first matches them to the data's rows.
std::shared_ptr<const RowValues> matched_weights(DatasetInfo& data, Labels read);

/// Whether labels and features that both have ids seem to name the same items.
bool are_same_items(const IdList& features, const IdList& labels);

/// Gives the features and their labels, whose columns have ids, one list of them.
void share_items(DatasetInfo& data, std::shared_ptr<const SparseMatrix>& features, Labels& labels);

/// Makes the data's source. Labels that equal the features are held once.
void hold_in_memory(DatasetInfo& data, std::shared_ptr<const SparseMatrix> features,
                    std::optional<Labels> labels, std::shared_ptr<const RowValues> weights);

}  // namespace sparsetrain
