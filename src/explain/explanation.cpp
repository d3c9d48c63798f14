#include "explain/explanation.hpp"

#include "base/errors.hpp"
#include "base/utf8.hpp"
#include "explain/attribution.hpp"

namespace sparsetrain {
namespace {

Index find_row(const DatasetInfo& data, const std::string& name) {
  constexpr Index kBlockRows = 1 << 16;
  for (Index block = 0; block < divide_up(data.rows, kBlockRows); ++block) {
    const std::vector<std::string> ids = data.ids_of(piece(data.rows, kBlockRows, block));
    if (const auto found = std::ranges::find(ids, name); found != ids.end())
      return block * kBlockRows + (found - ids.begin());
  }
  const std::optional<std::uint64_t> number = whole_number_of(name);
  if (!number || !std::cmp_less(*number, data.rows)) {
    refuse_file(data.file, "it has no row {}. Give --row a row's id, or a number from 0 to {}.",
                shown_name(name), data.rows - 1);
  }
  return static_cast<Index>(*number);
}

/// A regression's only target goes by its column's heading.
std::string name_of_output(const Schema& schema, Index output) {
  const std::shared_ptr<const IdList>& headings = encoding_of(schema).label_names;
  const bool is_headed = schema.label_columns == 1 && headings && headings->size() == 1;
  return is_headed ? std::string((*headings)[0]) : schema.output_name(output);
}

std::int32_t find_output(const Schema& schema, Index outputs, const std::string& name) {
  for (std::int32_t output = 0; output < outputs; ++output) {
    if (name_of_output(schema, output) == name) return output;
  }
  refuse("the model has no output {}. Give --for one such as {}.", shown_name(name),
         shown_name(name_of_output(schema, 0)));
}

}  // namespace

Explanation explain_rows(const Network& network, const WeightSource& weights,
                         const EncodedData& rows, const ExplainOptions& options) {
  if (options.top < 0) refuse("--top must be 0 or more, not {}.", options.top);
  const Schema schema = network.schema();
  const std::int32_t asked =
      options.output.empty() ? kNoOutput : find_output(schema, network.outputs(), options.output);
  std::vector<Index> places = sample_places(rows.info().rows);
  Index row = -1;
  if (!options.row.empty()) {
    const Index place = find_row(rows.info(), options.row);
    row =
        std::min(std::ranges::lower_bound(places, place) - places.begin(), std::ssize(places) - 1);
    places[row] = place;
  }
  const Excerpt excerpt(network, weights, *rows.rows(), places);
  const SampleModel model(excerpt);
  const InputNames names(network, excerpt, options.by_feature);
  const std::vector<Entry> outputs =
      asked == kNoOutput ? model.leading_outputs() : std::vector<Entry>(places.size(), {asked, 0});
  const Attributor attributor(excerpt, model, names, outputs);

  Explanation found{.rows = std::ssize(places),
                    .importance = attributor.importance(options.top),
                    .ignored = rows.ignored()};
  if (row >= 0) {
    RowExplanation& one = found.row.emplace(attributor.explain(row, options.top));
    one.output = name_of_output(schema, outputs[row].index);
  }
  if (found.rows < Attributor::kFewestToAverage)
    found.notes.emplace_back(
        "So few rows make no average, so each is compared with an empty row. A longer file tells "
        "more.");
  if (network.encoding.hashing != Hashing::kNone) {
    found.notes.emplace_back(
        "The model hashes its features, and has no names for them. Train without --hash-features "
        "to see those.");
  }
  return found;
}

}  // namespace sparsetrain
