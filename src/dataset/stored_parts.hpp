#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/row_source.hpp"
#include "dataset/stored_features.hpp"
#include "dataset/stored_labels.hpp"
#include "io/formats.hpp"
#include "io/part_files.hpp"
#include "sparsetrain/dataset.hpp"

namespace sparsetrain {

/// Reads the features of a data set's part with this number.
using PartReader = std::function<FileContents(Index part, const ReadOptions&)>;

/// A data set's files, each read once. They are joined in memory if they fit the limit. Otherwise
/// they are kept on disk in the form that they have in memory, and are streamed from there. So no
/// epoch parses text, rows can be read in any order, and a part may change without harm.
class StoredParts {
 public:
  /// `hash_features` is for StoredFeatures. Throws an InputError.
  StoredParts(const DataFiles& files, const PartReader& read_part, const ReadOptions& read,
              Index hash_features, const DataOptions& options);

  /// Reads any files of labels and weights. `rows` has all but their count.
  void read_beside(const DataFiles& files, const LabelledRows& rows);

  bool is_streamed() const { return is_streamed_; }
  Index memory_limit() const { return limit_; }
  Index rows() const { return features_.matrix().rows(); }
  Index nonzeros() const { return features_.nonzeros(); }

  const StoredFeatures& features() const { return features_; }
  FileContents take_features() { return features_.take(); }

  /// Null if there are no labels, or if the features serve as labels too.
  const StoredLabels* labels() const { return labels_ ? &*labels_ : nullptr; }
  bool has_own_labels() const { return has_own_labels_; }
  const StoredLabels* weights() const { return weights_ ? &*weights_ : nullptr; }

  /// Adds how many parts were read, and any sign that some are missing or cut short.
  void describe(std::vector<std::string>& notes, std::vector<std::string>& warnings) const;

  // The rest is for rows that are streamed.

  /// Rows that are read together, and stay together when chunks are shuffled.
  std::vector<RowSource::ChunkInfo> cut_chunks(bool features_are_labels) const;
  std::string streaming_note() const;

 private:
  Index bytes() const;  ///< in training
  void read_data(const DataFiles& files, const PartReader& read_part, ReadOptions read);
  void read_beside(const PartFiles& parts, LabelledRows labelled, StoredLabels& store,
                   std::string_view noun);
  void require_room_for_all(const PartFiles& data, Index parts_read) const;
  void spill_if_full(const std::string& part, Index piece_bytes);
  void spill();
  Index piece_bytes() const;

  std::string name_;
  Index limit_;
  StoredFeatures features_;
  std::optional<StoredLabels> labels_;
  std::optional<StoredLabels> weights_;
  bool has_own_labels_ = false;
  bool is_dense_ = false;
  std::vector<std::pair<std::string, Index>> rows_of_parts_;
  std::vector<std::string> warnings_;
  Index largest_piece_ = 0;
  bool is_streamed_ = false;
};

}  // namespace sparsetrain
