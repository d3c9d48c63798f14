#pragma once

#include <functional>
#include <optional>
#include <string>

#include "dataset/dataset_info.hpp"
#include "distributed/process_group.hpp"
#include "io/part_files.hpp"

// A rank with a shard of the first layer needs only the non-zeros of its own features. A divided
// data set has all rows and labels on every rank, and those non-zeros alone. The unit scales of the
// whole rows are in its chunks, and anything else about whole rows is summed over the ranks.

namespace sparsetrain {

struct Division {
  Ranks ranks;
  std::string digest;  ///< digest_of_features()
  Index own_nonzeros;
  std::function<Dataset()> read_whole;  ///< Each rank reads the files again, alone.
  mutable std::optional<Dataset> whole{};
};

/// The ranks that divide it, or null.
inline ProcessGroup* sharers_of(const DatasetInfo& data) {
  return data.division ? &data.division->ranks.group() : nullptr;
}

/// The same data set with whole rows.
Dataset undivided(const Dataset& data);

/// Whether the ranks see the same regular files, and will read them alike. All call it.
bool have_same_files(ProcessGroup& group, const DataFiles& files, const DataOptions& options);

/// Whether the options allow it, for any data.
bool may_divide(const DataOptions& options);
bool pays_to_divide(const DataOptions& options, Index rows, Index columns, Index nonzeros);

/// Whether nothing is known of it that would need whole rows in a fit.
bool suits_division(const DatasetInfo& data);

/// Makes it divided, if all ranks hold the same rows. It `is_share` if they hold their shares
/// already. All ranks call it.
void divide(DatasetInfo& data, const Ranks& ranks, const DataOptions& options, bool is_share,
            std::function<Dataset()> read_whole);

/// A fingerprint of the non-zeros that does not depend on who holds them.
std::string digest_of_features(const DatasetInfo& data);

/// For each of a chunk's rows, the sum of `term(its columns)` over the sharers, who all call it.
template <class Term>
auto row_totals(const SparseMatrix& features, ProcessGroup* sharers, const Term& term) {
  Array<decltype(term(features.columns_of(0)))> totals(features.rows);
  for (Index row = 0; row < features.rows; ++row) totals[row] = term(features.columns_of(row));
  all_reduce(sharers, std::span(totals));
  return totals;
}

/// Whole rows, from each sharer's non-zeros of them. All call it.
SparseMatrix joined_shares(ProcessGroup& sharers, const SparseMatrix& share);

}  // namespace sparsetrain
