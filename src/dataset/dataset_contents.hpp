#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dataset/rows.hpp"
#include "io/labels.hpp"
#include "model/network.hpp"
#include "sparse/remap.hpp"
#include "sparsetrain/dataset.hpp"

namespace sparsetrain {

class StoredParts;

struct Dataset::Contents {
  std::string file;
  std::shared_ptr<const SparseMatrix> features;
  std::optional<Labels> labels;  ///< A matrix that equals the features is the same object.
  TaskChoice task;
  Array<float> sample_weights;  ///< empty for none

  std::string format{};
  Encoding encoding{};  ///< of the features
  std::shared_ptr<const IdList> row_ids{};
  Index unmatched_label_rows = 0;
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
  Index columns_read = 0;
  bool is_for_model = false;  ///< DataOptions named one, so its labels may lack classes.
  bool allows_unknown = false;

  /// Null unless the rows are streamed. Then `features` has their columns and no rows, `labels` is
  /// a digest of theirs, and `sample_weights` is empty.
  std::shared_ptr<const StoredParts> parts{};

  /// Throws an InputError if the rows are streamed, which `command` cannot do with.
  void require_in_memory(std::string_view command) const;

  /// Throws an InputError if there are none.
  const Labels& required_labels() const;
};

/// A data set's rows as one network takes them.
class ModelRows {
 public:
  /// Throws an InputError where the rows or their labels do not suit the network.
  ModelRows(const Dataset& data, const Network& network, bool labelled);

  /// Valid while this lives.
  Rows rows() const;
  bool targets_are_features() const { return targets_are_features_; }
  const Ignored& ignored() const { return ignored_; }
  const Dataset& dataset() const { return data_; }

  /// For rows to score. Throws an InputError if the network knows too little of them for the
  /// scores to mean anything, unless the data set allows that.
  void require_mostly_known(const Network& network) const;

 private:
  void take_from_memory(const Network& network, bool labelled);

  Dataset data_;
  std::shared_ptr<const SparseMatrix> features_;
  std::shared_ptr<const SparseMatrix> targets_;
  Array<float> row_scales_;
  Array<std::int32_t> order_;
  std::optional<RowStream> stream_;
  bool targets_are_features_ = false;
  Dropped dropped_features_;
  Dropped dropped_labels_;
  Ignored ignored_;
};

/// Whether features and outputs have ids, and the same ones.
bool ranks_its_features(const Schema& schema);

/// Throws an InputError unless feature j and output j stand for one item, as --exclude-seen needs.
void require_items_in_and_out(const Network& network);

}  // namespace sparsetrain
