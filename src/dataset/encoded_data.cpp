#include "dataset/encoded_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <unordered_set>

#include "base/errors.hpp"
#include "dataset/division.hpp"
#include "dataset/feature_matching.hpp"
#include "dataset/landmarks.hpp"
#include "dataset/scaling.hpp"
#include "dataset/targets.hpp"
#include "encoding/column_maps.hpp"
#include "encoding/event_weights.hpp"
#include "sparse/entry_sets.hpp"
#include "sparse/reorder.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

std::string ignored_in_words(const Ignored& ignored, const DatasetInfo& data,
                             const Schema& schema) {
  std::vector<std::string> sentences;
  if (ignored.nonzeros > 0) {
    sentences.push_back(fmt::format("Ignored {} of {}, in {} that the model lacks.{}",
                                    with_count(ignored.nonzeros, "non-zero"), data.file,
                                    with_count(ignored.features, "feature"),
                                    hint_at_unknown_features(data, schema)));
  }
  if (ignored.labels > 0) {
    sentences.push_back(fmt::format(
        "Ignored {} of {} for which the model has no output{}.",
        with_count(ignored.labels, "label"), data.required_labels().file,
        schema.task == Task::kMultilabel ? ", except that rankings count them as misses" : ""));
  }
  if (ignored.label_rows > 0) {
    sentences.push_back(fmt::format("Ignored {} of {} that {} lacks.",
                                    with_count(ignored.label_rows, "row"),
                                    data.required_labels().file, data.file));
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

[[noreturn]] void refuse_unknown(std::string_view file, Index dropped, Index all,
                                 std::string_view entries, std::string_view columns,
                                 std::string_view example, std::string_view known,
                                 std::string_view hint) {
  refuse_file(
      file,
      "{0} of its {1} {2} are for {3} that the model lacks, such as {4}; the model's {5}.{6} "
      "Name them as in the training data, or give --allow-unknown to ignore them.",
      fmt::group_digits(dropped), fmt::group_digits(all), entries, columns, example, known, hint);
}

std::shared_ptr<const SparseMatrix> log_counts_of(
    const std::shared_ptr<const SparseMatrix>& counts) {
  Array<float> values(counts->values.size());
  std::ranges::transform(counts->values, values.begin(), log_count);
  return with_values(counts, std::move(values));
}

std::shared_ptr<const RowValues> product_of(const std::shared_ptr<const RowValues>& weights,
                                            const std::shared_ptr<const RowValues>& factors) {
  if (!weights) return factors;
  Array<float> products(weights->values.size());
  std::ranges::transform(weights->values, factors->values, products.begin(), std::multiplies());
  return row_values(std::move(products));
}

// A map that shifts columns keeps all if it keeps the outermost, and one that hashes keeps all.
bool may_drop(const ColumnMap& map, const DatasetInfo& data, Index features) {
  const auto drops = [&](Index column) {
    const Index place = map(static_cast<std::int32_t>(column));
    return place < 0 || place >= features;
  };
  return map && (data.encoding.feature_ids || drops(0) || drops(data.columns - 1));
}

}  // namespace

std::string feature_name(const Encoding& encoding, Index column) {
  return encoding.feature_ids ? shown_name((*encoding.feature_ids)[column])
                              : fmt::format("index {}", column + encoding.index_base.value_or(0));
}

EncodedData::EncodedData(const Dataset& data, InputSpec model, bool labelled, bool keeps_shares)
    : data_(keeps_shares ? data : undivided(data)), model_(std::move(model)) {
  const DatasetInfo& given = info();
  const ColumnMap map = feature_map(given, model_.schema);
  if (labelled) given.required_labels();
  const bool are_alike = labelled && given.labels_are_features;
  // A source on disk calls it for as long as the source lives.
  const auto encode = [=, kept = data_, spec = model_](Index number, Chunk chunk) {
    const DatasetInfo& whole = kept.contents();
    if (chunk.features && map) {
      chunk.features = with_moved_columns(whole.file, *chunk.features, spec.schema.features, map,
                                          &chunk.dropped_features);
    }
    if (const IdList* items = encoding_of(spec.schema).feature_ids.get();
        items != nullptr && whole.passed) {
      chunk.seen = std::make_shared<SparseMatrix>(either_of(
          *chunk.features, *with_moved_columns(whole.file, *whole.passed, spec.schema.features,
                                               by_id(*whole.passed_ids, *items))));
    }
    if (labelled)
      chunk.targets = targets_for(*chunk.labels, spec.schema, spec.loss, &chunk.dropped_labels);
    if (spec.log_counts && chunk.features) chunk.features = log_counts_of(chunk.features);
    if (spec.log_counts && chunk.targets) chunk.targets = log_counts_of(chunk.targets);
    if (auto& missed = chunk.dropped_labels.matrix; spec.log_counts && missed)
      missed = log_counts_of(missed);
    if (whole.recency) chunk.weights = product_of(chunk.weights, whole.recency);
    const Encoding& encoding = encoding_of(spec.schema);
    if (chunk.features) chunk.features = in_units(chunk.features, encoding.feature_units);
    if (chunk.targets) chunk.targets = in_units(chunk.targets, encoding.target_units);
    const Range place = whole.source->chunks()[number].place;
    if (labelled && whole.groups() != nullptr)
      chunk.groups = std::make_shared<Array<std::uint64_t>>(whole.groups()->read(place));
    // Labels that were the features stay so, which is what makes a fit split histories.
    if (are_alike && are_equal(*chunk.targets, *chunk.features)) chunk.targets = chunk.features;
    if (!spec.normalize_rows) chunk.row_scales = nullptr;
    if (chunk.features && spec.normalize_rows && !whole.division)
      chunk.row_scales = row_values(unit_scales(*chunk.features));
    chunk.order = std::make_shared<Array<std::int32_t>>(all_rows(place.size()));
    return chunk;
  };
  std::unordered_set<std::int32_t> unknown;
  const auto count_dropped = [&](const Chunk& chunk) {
    targets_are_features_ = targets_are_features_ && are_alike && chunk.targets == chunk.features;
    const std::vector<std::int32_t>& columns = chunk.dropped_features.columns;
    unknown.insert(columns.begin(), columns.end());
    if (!columns.empty()) unknown_column_ = std::min(unknown_column_, columns.front());
    ignored_.nonzeros += chunk.dropped_features.entries;
    ignored_.labels += chunk.dropped_labels.entries;
    kept_labels_ += chunk.dropped_labels.kept_entries;
    if (unknown_label_.empty() && chunk.dropped_labels.entries > 0) {
      unknown_label_ =
          column_id(given.required_labels().column_ids.get(), chunk.dropped_labels.columns.front());
    }
  };
  rows_ = given.source->map(
      {.apply = encode,
       .needs = given.division && model_.normalize_rows ? Need::kUnitScales
                : are_alike                             ? Need::kAll
                                                        : Need::kLabels,
       .observe = count_dropped,
       .observes = may_drop(map, given, model_.schema.features) ? Need::kAll : Need::kLabels});
  ignored_.features = std::ssize(unknown);
  ignored_.label_rows = labelled ? given.unmatched_label_rows : 0;
  ignored_.message = ignored_in_words(ignored_, given, model_.schema);
}

void EncodedData::require_mostly_known() const {
  const DatasetInfo& data = info();
  const Schema& schema = model_.schema;
  require_same_numbering(data, schema);
  require_same_hashed_ids(data, schema);
  if (data.allows_unknown) return;
  if (2 * ignored_.nonzeros > data.nonzeros) {
    const Encoding& known = encoding_of(schema);
    const Index first = known.index_base.value_or(0);
    refuse_unknown(data.file, ignored_.nonzeros, data.nonzeros, "non-zeros", "features",
                   feature_name(data.encoding, unknown_column_),
                   known.feature_ids
                       ? "are such as " + shown_name((*known.feature_ids)[0])
                       : fmt::format("are {} to {}", first, first + schema.features - 1),
                   hint_at_unknown_features(data, schema));
  }
  if (ignored_.labels > kept_labels_) {
    refuse_unknown(data.required_labels().file, ignored_.labels, ignored_.labels + kept_labels_,
                   "labels", "outputs", shown_name(unknown_label_),
                   "are such as " + shown_name(schema.output_name(0)), "");
  }
}

}  // namespace sparsetrain
