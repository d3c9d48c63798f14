#include "fit/prediction.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "dataset/encoded_data.hpp"
#include "distributed/agreement.hpp"
#include "fit/fit_task.hpp"

namespace sparsetrain {
namespace {

void validate_for(const Network& network, const PredictOptions& options) {
  if (options.top_k < 0) refuse("--top-k must be 1 or more, not {}.", options.top_k);
  if (options.top_k > 0 && network.outputs() == 1) {
    refuse("--top-k ranks a row's outputs, and this model has only one. Leave it out.");
  }
  if (options.top_k > 0 && !network.encoding.target_units.columns.empty()) {
    refuse(
        "--top-k ranks a row's outputs, and this model's are of unlike scales. Leave it out, or "
        "train with --scale none.");
  }
  if (!options.exclude_seen) return;
  if (options.top_k == 0) refuse("--exclude-seen changes only rankings. Give --top-k too.");
  require_items_in_and_out(network);
}

// Probabilities near 0 or 1 can round to the same number where their logits differ. Rows with such
// a tie are ranked again by logit, as metrics rank them, which leaves the list of scores as it is.
void predict_best(DataParallelEngine& engine, const Rows& consecutive, Purpose purpose,
                  bool exclude_seen, Predictions& block) {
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
                    .excluded = exclude_seen ? consecutive.seen_items() : nullptr,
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
                   const PredictOptions& options, Predictions& block) {
  const Purpose purpose = options.logits ? Purpose::kLogits : Purpose::kPredict;
  block.values.assign(block.rows * block.outputs, 0);
  if (options.top_k > 0) {
    block.items.assign(block.values.size(), 0);
    predict_best(engine, consecutive, purpose, options.exclude_seen, block);
  } else {
    engine.predict(consecutive.examples, consecutive.order, outputs_into(block.values.data()),
                   purpose);
  }
  // Each process has filled its own rows, and left zeros in the others.
  engine.all_reduce<float>(block.values);
  engine.all_reduce<Index>(block.items);
  const Units& units = engine.network().encoding.target_units;
  for (Index i = 0; !units.are_ones() && i < std::ssize(block.values); ++i)
    block.values[i] *= units.of(block.items.empty() ? i % block.outputs : block.items[i]);
}

void require_memory_for(Index rows, Index outputs, const Dataset& data,
                        const PredictOptions& options) {
  const bool ranked = options.top_k > 0;
  require_memory((ranked ? 12 : 4) * static_cast<double>(rows) * static_cast<double>(outputs),
                 fmt::format("{}: predicting {} of its rows at once", data.contents().file,
                             fmt::group_digits(rows)),
                 ranked ? "Lower --top-k." : "Keep a few outputs of each row with --top-k.");
}

void append_block(const Predictions& block, Predictions& all) {
  all.values.insert(all.values.end(), block.values.begin(), block.values.end());
  all.items.insert(all.items.end(), block.items.begin(), block.items.end());
  all.row_ids.insert(all.row_ids.end(), block.row_ids.begin(), block.row_ids.end());
}

}  // namespace

Predictions predict_rows(DataParallelEngine& engine, ProcessGroup* group, const Dataset& data,
                         const PredictOptions& options) {
  const Network& network = engine.network();
  validate_for(network, options);
  const EncodedData rows(data, network.input(), false);
  rows.require_mostly_known();
  require_agreement(group, [&] {
    return settings_of_rows(*rows.rows(),
                            {{"--top-k", fmt::to_string(options.top_k)},
                             {"--logits", fmt::to_string(options.logits)},
                             {"--exclude-seen", fmt::to_string(options.exclude_seen)}});
  });
  Predictions all{.rows = data.rows(),
                  .outputs = options.top_k > 0 ? options.top_k : network.outputs(),
                  .schema = network.schema(),
                  .logits = options.logits,
                  .ignored = rows.ignored()};
  // Enough rows to keep the devices busy, and few enough values to bound the memory.
  const Index block_rows = std::clamp<Index>((1 << 21) / all.outputs, 256, 1 << 16);
  require_memory_for(options.on_block ? std::min(block_rows, all.rows) : all.rows, all.outputs,
                     data, options);
  if (!options.on_block) {
    all.values.reserve(all.rows * all.outputs);
    all.items.reserve(all.rows * options.top_k);
  }

  Predictions block = all;
  rows.rows()->for_each_window([&](const Rows& some) {
    for (Index done = 0; done < some.count(); done += block.rows) {
      block.rows = std::min(block_rows, some.count() - done);
      block.rows_after = all.rows - block.rows_before - block.rows;
      block.row_ids = data.contents().ids_of({block.rows_before, block.rows_before + block.rows});
      predict_block(engine, {some.examples, some.order.subspan(done, block.rows), some.seen},
                    options, block);
      options.on_block ? options.on_block(block) : append_block(block, all);
      block.rows_before += block.rows;
    }
  });
  return all;
}

}  // namespace sparsetrain
