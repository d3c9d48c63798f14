#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "encoding/units.hpp"
#include "sparsetrain/schema.hpp"

namespace sparsetrain {

class IdList;
struct TableEncoding;

/// What --hash-features folded.
enum class Hashing {
  kNone,
  kIds,      ///< LIBSVM indices, or the ids of triplets
  kColumns,  ///< the column numbers of a matrix
};

/// What ties a data set's rows into groups.
enum class Grouping {
  kNone,
  kColumn,   ///< --group
  kQueries,  ///< LIBSVM's qid
};

/// How many of some training rows have each of a few features. Later data that shows the same
/// pattern one column off, or not at all, was not numbered as the training data was.
struct Landmarks {
  Index rows = 0;
  std::vector<Index> features{};  ///< -1 and the number of features stand for the two edges
  std::vector<Index> counts{};

  bool empty() const { return features.empty(); }
  bool are_possible(Index feature_count) const;
  bool operator==(const Landmarks&) const = default;
};

/// How a log was read, where the user or its values decided that.
struct LogEncoding {
  // As ColumnOptions has them. Empty where the header or the order told.
  std::string user{};
  std::string item{};
  std::string value{};
  bool is_lists = false;
  bool is_binary = false;      ///< --value none: each pair is 1, however often it occurs.
  bool positive_only = false;  ///< A pair whose sum is 0 or less counts as seen, and no more.
  std::string time{};          ///< only with a half-life
  double half_life = 0;    ///< in seconds, or in the units of times that are no dates; 0 for none
  bool has_dates = false;  ///< only with a half-life

  bool operator==(const LogEncoding&) const = default;
};

/// How a file's columns became features and outputs. A model remembers that of its training data.
struct Encoding {
  /// The LIBSVM index of column 0. Under hashing it is never guessed, and empty counts as 0.
  std::optional<int> index_base{};
  Hashing hashing = Hashing::kNone;
  bool hashes_spellings = false;  ///< It hashes 520.0 apart from 520, as models of version 1 do.
  Landmarks landmarks{};          ///< of a model that counts LIBSVM indices, or hashes
  std::vector<std::uint64_t> sketch{};  ///< of the rows that a model has converged on, if it has

  /// The share of all users, by their hashes, whose held-out items a model has never learnt.
  double validated_users = 0;

  // Null where positions serve. They are one object where features and outputs are the same items.
  std::shared_ptr<const IdList> feature_ids{};
  std::shared_ptr<const IdList> output_ids{};  ///< never for a task with classes

  std::shared_ptr<const TableEncoding> table{};  ///< Null unless the features are a table's.
  LogEncoding log{};
  std::shared_ptr<const IdList> label_names{};  ///< the headings of the labels' columns, if any

  // Weights go with these units everywhere but in a model file, where they go with the user's own.
  Units feature_units{};
  Units target_units{};

  /// What a data set's files left open. A model keeps none of it.
  struct Source {
    bool is_libsvm = false;
    bool given_base = false;
    bool guessed_base = false;   ///< Neither the user nor the file gave it.
    bool open_features = false;  ///< The largest index alone set their number.
    bool open_outputs = false;
    bool is_already_hashed = false;    ///< The user says that its columns are a model's features.
    bool prefers_multinomial = false;  ///< It is a log, and its own labels.

    bool operator==(const Source&) const = default;
  } source{};

  bool shares_items() const { return feature_ids && feature_ids == output_ids; }
  bool operator==(const Encoding&) const = default;
};

/// What rows must be brought into line with for one model.
struct InputSpec {
  Schema schema;
  Loss loss = Loss::kSoftmax;
  bool normalize_rows = false;
  bool log_counts = false;
  bool stated_only = false;
};

/// The ids or headings of a model's `outputs`, unless they are classes. Null for none.
const std::shared_ptr<const IdList>& output_names_of(const Encoding& encoding, Index outputs);

/// Whether the classes are named after the columns of one-hot labels.
bool classes_are_headings(const Encoding& encoding, const std::vector<std::string>& classes);

/// One that changes nothing, if the schema has none.
const Encoding& encoding_of(const Schema& schema);

/// The feature that an id or a LIBSVM index stands for, or IdList::kUnknown. Allocates nothing.
std::int32_t column_of_id(const Encoding& encoding, Index features, std::string_view id);
std::int32_t column_of_id(const Encoding& encoding, Index features, std::uint64_t id);

/// Whether features and outputs have ids, and the same ones.
bool names_items_alike(const Encoding& encoding, const std::vector<std::string>& classes);

inline bool ranks_its_features(const Schema& schema) {
  return names_items_alike(encoding_of(schema), schema.classes);
}

}  // namespace sparsetrain
