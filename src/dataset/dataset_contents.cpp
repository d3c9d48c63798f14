#include "dataset/dataset_contents.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/errors.hpp"
#include "dataset/feature_matching.hpp"
#include "dataset/landmarks.hpp"
#include "dataset/streamed_rows.hpp"
#include "dataset/targets.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

std::string with_count(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

std::string ignored_in_words(const Ignored& ignored, const Dataset::Contents& data,
                             const Network& network) {
  std::vector<std::string> sentences;
  if (ignored.nonzeros > 0) {
    sentences.push_back(fmt::format("Ignored {} of {}, in {} that the model lacks.{}",
                                    with_count(ignored.nonzeros, "non-zero"), data.file,
                                    with_count(ignored.features, "feature"),
                                    hint_at_unknown_features(data, network)));
  }
  if (ignored.labels > 0) {
    sentences.push_back(fmt::format("Ignored {} of {} for which the model has no output.",
                                    with_count(ignored.labels, "label"),
                                    data.required_labels().file));
  }
  if (ignored.label_rows > 0) {
    sentences.push_back(fmt::format("Ignored {} of {} that {} lacks.",
                                    with_count(ignored.label_rows, "row"),
                                    data.required_labels().file, data.file));
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::string feature_name(const Encoding& encoding, Index column) {
  return encoding.feature_ids ? shown_name((*encoding.feature_ids)[column])
                              : fmt::format("index {}", column + encoding.index_base.value_or(0));
}

[[noreturn]] void refuse_unknown(std::string_view file, const Dropped& dropped,
                                 std::string_view entries, std::string_view columns,
                                 std::string_view example, std::string_view known,
                                 std::string_view hint) {
  refuse_file(
      file,
      "{0} of its {1} {2} are for {3} that the model lacks, such as {4}; the model's {5}.{6} "
      "Name them as in the training data, or give --allow-unknown to ignore them.",
      fmt::group_digits(dropped.entries), fmt::group_digits(dropped.entries + dropped.kept_entries),
      entries, columns, example, known, hint);
}

}  // namespace

const Labels& Dataset::Contents::required_labels() const {
  if (labels) return *labels;
  refuse_file(
      file, "it holds no labels. Give their file with --labels.{}",
      row_ids
          ? fmt::format(" To train a recommender on it, give --labels {} --loss multinomial.", file)
          : "");
}

void Dataset::Contents::require_in_memory(std::string_view command) const {
  if (!parts) return;
  refuse_file(file,
              "it does not fit --memory-limit, and {} cannot stream it. Raise the limit, or name "
              "fewer parts.",
              command);
}

ModelRows::ModelRows(const Dataset& data, const Network& network, bool labelled) : data_(data) {
  const Dataset::Contents& contents = data.contents();
  if (contents.parts) {
    if (labelled) require_every_label(contents.required_labels());
    StreamedRows streamed = stream_for(contents, network, labelled);
    stream_ = std::move(streamed.stream);
    dropped_features_ = streamed.features;
    dropped_labels_ = streamed.outputs;
    targets_are_features_ = streamed.targets_are_features;
  } else {
    take_from_memory(network, labelled);
  }
  ignored_ = {dropped_features_.columns, dropped_features_.entries, dropped_labels_.entries,
              labelled ? contents.unmatched_label_rows : 0};
  ignored_.message = ignored_in_words(ignored_, contents, network);
}

void ModelRows::require_mostly_known(const Network& network) const {
  const Dataset::Contents& data = data_.contents();
  require_same_numbering(data, network);
  require_same_hashed_ids(data, network);
  if (data.allows_unknown) return;
  if (dropped_features_.is_most()) {
    const Encoding& model = network.encoding;
    const Index first = model.index_base.value_or(0);
    const std::string known =
        model.feature_ids ? "are such as " + shown_name((*model.feature_ids)[0])
                          : fmt::format("are {} to {}", first, first + network.features - 1);
    refuse_unknown(data.file, dropped_features_, "non-zeros", "features",
                   feature_name(data.encoding, dropped_features_.example), known,
                   hint_at_unknown_features(data, network));
  }
  if (dropped_labels_.is_most()) {
    refuse_unknown(data.required_labels().file, dropped_labels_, "labels", "outputs",
                   shown_name(dropped_labels_.example_id),
                   "are such as " + shown_name(network.schema().output_name(0)), "");
  }
}

void ModelRows::take_from_memory(const Network& network, bool labelled) {
  const Dataset::Contents& contents = data_.contents();
  features_ = contents.features;
  if (const ColumnMap map = feature_map(contents, network)) {
    features_ =
        with_moved_columns(contents.file, *features_, network.features, map, &dropped_features_);
  }
  if (labelled) {
    const Labels& labels = contents.required_labels();
    targets_ = targets_for(labels, network.schema(), network.loss, &dropped_labels_);
    // Labels that were the features stay so, which is what makes a fit split histories.
    if (labels.matrix == contents.features && are_equal(*targets_, *features_)) {
      targets_ = features_;
    }
  }
  targets_are_features_ = targets_ == features_;
  if (network.normalize_rows) row_scales_ = unit_scales(*features_);
  order_ = all_rows(features_->rows);
}

Rows ModelRows::rows() const {
  if (stream_) return {.stream = &*stream_};
  return {{features_.get(), targets_.get(), data_.contents().sample_weights, row_scales_}, order_};
}

bool ranks_its_features(const Schema& schema) {
  return names_items_alike(encoding_of(schema), schema.classes);
}

void require_items_in_and_out(const Network& network) {
  if (network.has_items_in_and_out()) return;
  const Encoding& encoding = network.encoding;
  if (encoding.feature_ids || encoding.output_ids || encoding.hashing != Hashing::kNone) {
    refuse(
        "--exclude-seen needs features and outputs that are the same items, and the model's are "
        "not. Train without --hash-features, with --task multilabel, on labels that are triplets "
        "of the data's items.");
  }
  if (network.features != network.outputs()) {
    refuse(
        "--exclude-seen needs a feature and an output for each item, but the model has {} features "
        "and {} outputs. Train on labels with the columns of the data.",
        network.features, network.outputs());
  }
  for (Index output = 0; output < std::ssize(network.classes); ++output) {
    if (network.classes[output] == std::to_string(output)) continue;
    refuse(
        "--exclude-seen needs classes that are numbered as the features are, from 0, but output {} "
        "is class {}. Train on labels with the columns of the data.",
        output, shown_name(network.classes[output]));
  }
}

}  // namespace sparsetrain
