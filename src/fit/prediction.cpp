#include "fit/prediction.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "dataset/encoded_data.hpp"
#include "distributed/agreement.hpp"
#include "fit/fit_task.hpp"
#include "fit/prediction_blocks.hpp"
#include "fit/ranking_filter.hpp"

namespace sparsetrain {
namespace {

// Probabilities near 0 or 1 can round to the same number where their logits differ. Rows with such
// a tie are ranked again by logit, as metrics rank them, which leaves the list of scores as it is.
void predict_best(DataParallelEngine& engine, const Rows& consecutive, Purpose purpose,
                  const RankingFilter& filter, Predictions& block) {
  const Examples& examples = consecutive.examples;
  const Index first = consecutive.order.front();
  const Index k = block.outputs;
  const Index ranked = std::min(k + 1, engine.network().outputs());
  Array<std::uint8_t> tied(block.rows);
  const auto rank = [&](std::span<const std::int32_t> rows, Purpose by) {
    const auto visit = [&](const ScoredRows& scored) {
      for (Index i = 0; i < scored.count; ++i) {
        const Index row = rows[scored.first + i] - first;
        const std::span<const Entry> best = scored.best.subspan(i * ranked, ranked);
        tied[row] = std::ranges::adjacent_find(best, {}, &Entry::value) != best.end() ? 1 : 0;
        for (Index place = 0; place < k; ++place) {
          const Entry entry = place < ranked ? best[place] : Entry{kNoOutput, NAN};
          block.items[row * k + place] = entry.index;
          if (by == purpose) block.values[row * k + place] = entry.value;
        }
      }
    };
    engine.predict(examples, rows,
                   {.top_k = ranked,
                    .excluded = filter.excludes_seen ? consecutive.seen_items() : nullptr,
                    .barred = filter.barred,
                    .visit = visit},
                   by);
  };

  rank(consecutive.order, purpose);
  if (purpose == Purpose::kLogits || engine.network().task == Task::kRegression) return;
  engine.all_reduce<std::uint8_t>(tied);
  std::vector<std::int32_t> again;
  for (const std::int32_t row : consecutive.order) {
    if (tied[row - first] == 0) continue;
    again.push_back(row);
    std::fill_n(&block.items[(row - first) * k], k, 0);
  }
  if (!again.empty()) rank(again, Purpose::kLogits);
}

void predict_block(DataParallelEngine& engine, const Rows& consecutive,
                   const PredictOptions& options, const RankingFilter& filter, Predictions& block) {
  const Network& network = engine.network();
  const Purpose purpose = options.logits || network.tied ? Purpose::kLogits : Purpose::kPredict;
  if (options.top_k > 0) {
    predict_best(engine, consecutive, purpose, filter, block);
  } else {
    engine.predict(consecutive.examples, consecutive.order, outputs_into(block.values.data()),
                   purpose);
  }
  // Each process has filled its own rows, and left zeros in the others.
  engine.all_reduce<float>(block.values);
  engine.all_reduce<Index>(block.items);
  if (network.tied && !options.logits) {
    for (float& value : block.values) value *= network.temperature;
  }
  const Units& units = network.encoding.target_units;
  for (Index i = 0; !units.are_ones() && i < std::ssize(block.values); ++i)
    block.values[i] *= units.of(block.items.empty() ? i % block.outputs : block.items[i]);
}

}  // namespace

Predictions predict_rows(DataParallelEngine& engine, ProcessGroup* group, const Dataset& data,
                         const PredictOptions& options) {
  const Network& network = engine.network();
  const RankingFilter filter(network, options);
  const EncodedData rows(data, network.input(), false);
  rows.require_mostly_known();
  require_agreement(group, [&] {
    return settings_of_rows(*rows.rows(),
                            {{"--top-k", fmt::to_string(options.top_k)},
                             {"--logits", fmt::to_string(options.logits)},
                             {"--exclude-seen", fmt::to_string(filter.excludes_seen)},
                             {"items to rank", Checksum().add(filter.barred).text()}});
  });
  Predictions all{.rows = data.rows(),
                  .outputs = options.top_k > 0 ? options.top_k : network.outputs(),
                  .schema = network.schema(),
                  .logits = options.logits,
                  .ignored = rows.ignored(),
                  .are_cosines = network.tied && !options.logits,
                  .warnings = filter.warnings};
  return gather_blocks(rows, std::move(all), options.top_k > 0, options.on_block,
                       [&](const Rows& some, Predictions& block) {
                         predict_block(engine, some, options, filter, block);
                       });
}

}  // namespace sparsetrain
