#include "dataset/feature_matching.hpp"

#include "base/errors.hpp"
#include "encoding/column_maps.hpp"
#include "encoding/table_encoding.hpp"

namespace sparsetrain {
namespace {

[[noreturn]] void refuse_unknown_base(std::string_view file) {
  refuse_file(file,
              "nothing shows whether its indices count from 0 or 1, and the model was not trained "
              "on LIBSVM text. Give --index-base 0 or 1.");
}

/// For LIBSVM text that a model hashes. `given` is the base that the user gave for it.
int base_for_hashing(const DatasetInfo& data, const Encoding& model, std::optional<int> given) {
  if (model.index_base) return given.value_or(*model.index_base);
  if (model.hashing == Hashing::kColumns && !given) refuse_unknown_base(data.file);
  if (model.hashing == Hashing::kIds && given == 1) {
    refuse_file(data.file, "the model hashes indices as they stand. Leave --index-base out.");
  }
  return given.value_or(0);
}

void require_same_hashing(const DatasetInfo& data, const Schema& schema) {
  const Encoding& has = data.encoding;
  const Encoding& model = encoding_of(schema);
  if (model.hashing == Hashing::kNone) {
    refuse_file(data.file,
                "it was hashed, but the model's features are not. Leave --hash-features out, or "
                "train a model with it.");
  }
  const bool alike = has.source.is_libsvm ? base_for_hashing(data, model, has.index_base) ==
                                                has.index_base.value_or(0)
                                          : has.hashing == model.hashing;
  if (!alike || data.columns != schema.features) {
    refuse_file(
        data.file,
        "it was not hashed as the model's training data was. Leave --hash-features out, and "
        "give DataOptions the model's schema.");
  }
}

ColumnMap hashing_map(const DatasetInfo& data, const Schema& schema) {
  const Encoding& has = data.encoding;
  const Encoding& model = encoding_of(schema);
  if (has.source.is_libsvm) {
    const int base =
        base_for_hashing(data, model, has.source.given_base ? has.index_base : std::nullopt);
    return by_hash(nullptr, schema.features, has.index_base.value_or(0) - base);
  }
  if ((has.feature_ids != nullptr) == (model.hashing == Hashing::kIds)) {
    return by_hash(has.feature_ids.get(), schema.features, 0, model.hashes_spellings);
  }
  if (has.feature_ids) {
    refuse_file(data.file,
                "its columns have ids, but the model hashes a matrix's column numbers. Save a "
                "matrix with the training data's columns.");
  }
  const bool could_be_hashed = data.columns == schema.features;
  refuse_file(
      data.file,
      "it is a matrix of {} columns, but the model hashes ids into {} features. Give LIBSVM "
      "text or triplets with those ids{}.",
      data.columns, schema.features,
      could_be_hashed ? " or, if sparsetrain's own hash function chose its columns, give "
                        "--already-hashed"
                      : "");
}

ColumnMap hashed_already(const DatasetInfo& data, const Schema& schema) {
  if (encoding_of(schema).hashing == Hashing::kNone) {
    refuse("--already-hashed is for a model that was trained with --hash-features. Leave it out.");
  }
  if (data.encoding.feature_ids || data.encoding.source.is_libsvm ||
      data.columns != schema.features) {
    refuse_file(data.file,
                "--already-hashed needs a matrix of the model's {} features, which this is not. "
                "Leave the flag out, or hash it into that many columns.",
                schema.features);
  }
  return nullptr;
}

/// Null where the ids are the model's.
ColumnMap id_map(const DatasetInfo& data, const IdList* known) {
  const IdList* ids = data.encoding.feature_ids.get();
  if (known == nullptr) {
    refuse_file(data.file,
                "its columns have ids, but the model takes its features by position. Save a matrix "
                "or LIBSVM text with the training data's columns.");
  }
  if (ids == nullptr) {
    refuse_file(data.file,
                "its columns have no ids, but the model knows its features by id, such as {}. Give "
                "triplets of row,column,value, like those that trained it.",
                shown_name((*known)[0]));
  }
  return ids == known || *ids == *known ? nullptr : by_id(*ids, *known);
}

/// Null where the columns are the model's.
ColumnMap position_map(const DatasetInfo& data, const Schema& schema) {
  const Index shift = base_correction(data.file, data.encoding, data.columns, schema);
  if (shift == 0 && data.columns == schema.features) return nullptr;
  if (!data.encoding.source.open_features) {
    refuse_file(data.file, "it has {} features, but the model takes {}. {}", data.columns,
                schema.features,
                data.rows == schema.features
                    ? "That many are its rows, so it may be transposed: save x.T."
                    : "Build it with the training data's columns: with scikit-learn, call "
                      "transform on the fitted vectorizer.");
  }
  return [shift](std::int32_t column) { return column + shift; };
}

}  // namespace

Index base_correction(std::string_view file, const Encoding& data, Index columns,
                      const Schema& schema) {
  if (!data.source.guessed_base) return 0;
  const int guess = data.index_base.value_or(0);
  if (const std::optional<int> known = encoding_of(schema).index_base) return guess - *known;
  // Index 0 proves a base of 0, and an index that equals the number of features fits only 1.
  if (guess == 1 && columns != schema.features) refuse_unknown_base(file);
  return 0;
}

ColumnMap feature_map(const DatasetInfo& data, const Schema& schema) {
  const Encoding& model = encoding_of(schema);
  const auto& table = data.encoding.table;
  if (table != model.table && (!table || !model.table || table->columns != model.table->columns)) {
    refuse_file(data.file,
                "it was not encoded as the model's training data was. Load it with the model's "
                "schema in DataOptions.");
  }
  if (data.encoding.hashing != Hashing::kNone) {
    require_same_hashing(data, schema);
    return nullptr;
  }
  if (data.encoding.source.is_already_hashed) return hashed_already(data, schema);
  if (model.hashing != Hashing::kNone) return hashing_map(data, schema);
  if (model.feature_ids || data.encoding.feature_ids) return id_map(data, model.feature_ids.get());
  return position_map(data, schema);
}

std::string hint_at_unknown_features(const DatasetInfo& data, const Schema& schema) {
  const Encoding& has = data.encoding;
  const Encoding& model = encoding_of(schema);
  if (has.feature_ids && model.feature_ids && data.row_ids &&
      2 * count_known(*has.feature_ids, *model.feature_ids) < has.feature_ids->size() &&
      2 * count_known(*data.row_ids, *model.feature_ids) > data.row_ids->size()) {
    return " Most of its row ids are the model's features, so its first two columns may be "
           "swapped.";
  }
  return "";
}

}  // namespace sparsetrain
