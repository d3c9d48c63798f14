// The rankings and the vectors of many rows or items.

#include <cmath>
#include <numeric>

#include "base/errors.hpp"
#include "fit/prediction_blocks.hpp"
#include "fit/ranking_filter.hpp"
#include "retrieval/served_rows.hpp"
#include "sparsetrain/retrieval.hpp"

namespace sparsetrain {
namespace {

/// The lists of a RankingFilter, for calls on one row.
class RankedLists {
 public:
  RankedLists(const Network& network, const RetrievalOptions& options)
      : filter_(network, options), options_(options) {
    if (options.top_k == 0) refuse("a ranking needs a length. Give --top-k.");
    for (std::int32_t output = 0; output < std::ssize(filter_.barred); ++output) {
      if ((filter_.barred[output] == 0) == options.only.has_value()) listed_.push_back(output);
    }
  }

  const RankingFilter& filter() const { return filter_; }

  /// `seen` are left out too.
  TopKOptions for_row(std::span<const std::int32_t> seen, ServingWorker& worker) const {
    TopKOptions row{
        .logits = options_.logits, .include_seen = true, .approximate = options_.approximate};
    worker.excluded.assign(seen.begin(), seen.end());
    if (options_.only) {
      row.only = listed_;
    } else {
      worker.excluded.insert(worker.excluded.end(), listed_.begin(), listed_.end());
    }
    row.exclude = worker.excluded;
    worker.best.resize(options_.top_k);
    return row;
  }

 private:
  RankingFilter filter_;
  const RetrievalOptions& options_;
  std::vector<std::int32_t> listed_;  ///< those that are allowed under `only`, and otherwise barred
};

void store_ranking(std::span<const Scored> best, Index row, Predictions& block) {
  for (Index place = 0; place < block.outputs; ++place) {
    const Scored scored = place < std::ssize(best) ? best[place] : Scored{kNoOutput, NAN};
    block.items[row * block.outputs + place] = scored.item;
    block.values[row * block.outputs + place] = scored.score;
  }
}

std::span<float> values_of_row(Predictions& block, Index row) {
  return std::span(block.values).subspan(row * block.outputs, block.outputs);
}

using ItemWork =
    std::function<void(std::int32_t item, Index row, Predictions& block, ServingWorker&)>;

Predictions for_each_item(const serve::Scorer& model, std::span<const std::int32_t> items,
                          Predictions all, const RetrievalOptions& options, const ItemWork& work) {
  all.rows = std::ssize(items);
  const bool ranked = !all.are_vectors;
  PredictionBlocks blocks(std::move(all), ranked, options.on_block, model.name());
  ServingPool pool(options.threads);
  blocks.add(std::ssize(items), [&](Index first, Predictions& block) {
    for (const std::int32_t item : items.subspan(first, block.rows))
      block.row_ids.push_back(model.schema().output_name(item));
    pool.for_each(block.rows, [&](Index row, ServingWorker& worker) {
      work(items[first + row], row, block, worker);
    });
  });
  return std::move(blocks).finish();
}

std::vector<std::int32_t> all_items(const serve::Scorer& model) {
  std::vector<std::int32_t> items(model.outputs());
  std::iota(items.begin(), items.end(), 0);
  return items;
}

}  // namespace

Predictions recommend(const Predictor& model, const Dataset& data,
                      const RetrievalOptions& options) {
  const serve::Scorer& scorer = model.state();
  const RankedLists lists(scorer.network(), options);
  const EncodedData rows = encoded_for(scorer, data);
  ServingPool pool(options.threads);
  const auto fill = [&](const Rows& some, Predictions& block) {
    pool.for_each(some.count(), [&](Index i, ServingWorker& worker) {
      const std::span seen = some.seen_items()->columns_of(some.order[i]);
      const TopKOptions ranking =
          lists.for_row(seen.first(lists.filter().excludes_seen ? seen.size() : 0), worker);
      store_ranking(scorer.top_k(worker.row_of(*some.examples.features, some.order[i]), worker.best,
                                 worker.scratch, ranking),
                    i, block);
    });
  };
  return gather_blocks(rows,
                       {.rows = data.rows(),
                        .outputs = options.top_k,
                        .schema = model.schema(),
                        .logits = options.logits,
                        .ignored = rows.ignored(),
                        .are_cosines = scorer.network().tied && !options.logits,
                        .warnings = lists.filter().warnings},
                       true, options.on_block, fill);
}

Predictions similar_items(const Predictor& model,
                          const std::optional<std::vector<std::string>>& items,
                          const RetrievalOptions& options) {
  const serve::Scorer& scorer = model.state();
  const RankedLists lists(scorer.network(), options);
  std::vector<std::int32_t> asked = items ? std::vector<std::int32_t>() : all_items(scorer);
  for (const std::string& name : items.value_or(std::vector<std::string>())) {
    const std::optional<std::int32_t> item = scorer.find_output(name);
    if (!item) {
      refuse_file(scorer.name(), "it has no item {}. Name one as in the training data, such as {}.",
                  shown_name(name), shown_name(model.schema().output_name(0)));
    }
    asked.push_back(*item);
  }
  Predictions all{.outputs = options.top_k, .schema = model.schema(), .are_cosines = true};
  all.warnings = lists.filter().warnings;
  return for_each_item(
      scorer, asked, std::move(all), options,
      [&](std::int32_t item, Index row, Predictions& block, ServingWorker& worker) {
        const TopKOptions ranking = lists.for_row({}, worker);
        store_ranking(scorer.similar(item, worker.best, worker.scratch, ranking), row, block);
      });
}

Predictions user_vectors(const Predictor& model, const Dataset& data,
                         const RetrievalOptions& options) {
  const serve::Scorer& scorer = model.state();
  const Index width = scorer.item_vectors().width;
  const bool meets_items = model.schema().task == Task::kMultilabel || scorer.network().recommends;
  const EncodedData rows = encoded_for(scorer, data);
  ServingPool pool(options.threads);
  const auto fill = [&](const Rows& some, Predictions& block) {
    pool.for_each(some.count(), [&](Index i, ServingWorker& worker) {
      const serve::AnyRow row = worker.row_of(*some.examples.features, some.order[i]);
      meets_items ? scorer.user_vector(row, values_of_row(block, i), worker.scratch)
                  : scorer.embed(row, values_of_row(block, i), worker.scratch);
    });
  };
  return gather_blocks(rows,
                       {.rows = data.rows(),
                        .outputs = meets_items ? model.vector_size() : width,
                        .schema = model.schema(),
                        .ignored = rows.ignored(),
                        .are_vectors = true},
                       false, options.on_block, fill);
}

Predictions item_vectors(const Predictor& model, const RetrievalOptions& options) {
  const serve::Scorer& scorer = model.state();
  scorer.item_vectors();  // Refuses a linear model.
  return for_each_item(
      scorer, all_items(scorer),
      {.outputs = model.vector_size(), .schema = model.schema(), .are_vectors = true}, options,
      [&](std::int32_t item, Index row, Predictions& block, ServingWorker&) {
        scorer.item_vector(item, values_of_row(block, row));
      });
}

}  // namespace sparsetrain
