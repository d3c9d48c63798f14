// Building a model's index, and measuring its recall.

#include <cmath>
#include <numeric>

#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "explain/excerpt.hpp"
#include "kernels/math/random_keys.hpp"
#include "retrieval/served_rows.hpp"
#include "sparsetrain/retrieval.hpp"

namespace sparsetrain {
namespace {

constexpr Index kQueries = 300;

using UserRow = std::vector<Entry>;

std::vector<UserRow> sampled_histories(const serve::Scorer& model, const Dataset& data) {
  const EncodedData rows = encoded_for(model, data);
  const std::vector<Index> places = sample_places(data.rows(), kQueries);
  std::vector<UserRow> histories;
  ServingWorker worker;
  Index place = 0;
  rows.rows()->for_each_chunk(Need::kAll, [&](const Chunk& chunk) {
    for (const std::int32_t row : *chunk.order) {
      if (!std::ranges::binary_search(places, place++)) continue;
      worker.row_of(*chunk.features, row);
      histories.push_back(worker.entries);
    }
  });
  return histories;
}

/// Each has from one to three tastes, and a few of the items that are like one of each.
std::vector<UserRow> made_up_histories(const serve::Scorer& model, ServingPool& pool) {
  constexpr Index kNeighbours = 50;
  constexpr Index kItemsATaste = 5;
  std::vector<UserRow> histories(kQueries);
  pool.for_each(kQueries, [&](Index query, ServingWorker& worker) {
    UserRow& history = histories[query];
    worker.best.resize(kNeighbours);
    for (Index taste = 0; taste <= query % 3; ++taste) {
      const std::uint64_t key = subkey(subkey(0, query), taste);
      const auto item = static_cast<std::int32_t>(key % model.outputs());
      const std::span alike =
          model.similar(item, worker.best, worker.scratch, {.approximate = model.network().tied});
      history.push_back({item, 1});
      for (Index i = 1; i < kItemsATaste && !alike.empty(); ++i)
        history.push_back({alike[subkey(key, i) % alike.size()].item, 1});
    }
    history.resize(serve::sum_repeats(history.data(), history.data() + history.size()) -
                   history.data());
  });
  return histories;
}

struct Answers {
  std::vector<std::vector<std::int32_t>> items;  ///< of each query, ascending
  double seconds;                                ///< the mean of one
};

Answers answer(const serve::Scorer& model, ServingPool& pool, const std::vector<UserRow>& histories,
               Index k, bool approximate) {
  Answers answers{std::vector<std::vector<std::int32_t>>(histories.size()), 0};
  std::vector<double> seconds(histories.size());
  pool.for_each(std::ssize(histories), [&](Index query, ServingWorker& worker) {
    worker.best.resize(k);
    const Stopwatch clock;
    const std::span best = model.top_k({{}, {}, histories[query]}, worker.best, worker.scratch,
                                       {.logits = true, .approximate = approximate});
    seconds[query] = clock.seconds();
    for (const Scored scored : best) answers.items[query].push_back(scored.item);
    std::ranges::sort(answers.items[query]);
  });
  answers.seconds =
      std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(seconds.size());
  return answers;
}

/// The mean over the queries, and its standard error.
std::pair<double, double> recall_of(const Answers& found, const Answers& exact) {
  const auto queries = static_cast<double>(exact.items.size());
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < exact.items.size(); ++i) {
    std::vector<std::int32_t> both;
    std::ranges::set_intersection(found.items[i], exact.items[i], std::back_inserter(both));
    const double recall = exact.items[i].empty() ? 1
                                                 : static_cast<double>(both.size()) /
                                                       static_cast<double>(exact.items[i].size());
    sum += recall;
    squares += recall * recall;
  }
  const double mean = sum / queries;
  return {mean, std::sqrt(std::max(squares / queries - mean * mean, 0.0) / queries)};
}

}  // namespace

IndexReport build_index(const std::filesystem::path& model, const IndexOptions& options) {
  if (!(options.recall > 0 && options.recall < 1))
    refuse("--recall must be above 0 and below 1, not {}.", options.recall);
  if (options.top_k < 1) refuse("--top-k must be 1 or more, not {}.", options.top_k);
  serve::Scorer scorer(serve::indexed_file(model), {});
  const serve::ItemVectors items = scorer.item_vectors();
  if (items.count == 1)
    refuse_file(scorer.name(),
                "it has one output, so there is nothing to search. Index a recommender.");
  if (!options.data && !scorer.ranks_its_features())
    refuse_file(
        scorer.name(),
        "its features are no items, so it takes rows to measure the recall on. Give --data.");
  IndexReport report{.path = serve::index_beside(scorer.name()), .items = items.count};
  require_writable(report.path);
  require_replaceable(report.path, FileKind::kIndex);
  std::vector<UserRow> histories;
  if (options.data) histories = sampled_histories(scorer, *options.data);

  ServingPool pool(options.threads);
  const auto index = std::make_shared<serve::ItemIndex>(items, pool.threads(), [&](Index done) {
    if (options.on_progress) options.on_progress(done, items.count);
  });
  scorer.set_index(index);
  const Index k = std::min(options.top_k, items.count);

  // Other queries must reach the recall too, so these must pass it by twice their standard error.
  // The loop ends, since a search that is broad enough is exact.
  report.breadth = 2 * k;
  const auto widen_for = [&](const std::vector<UserRow>& queries) {
    const Answers exact = answer(scorer, pool, queries, k, false);
    report.queries = std::ssize(queries);
    report.exact_seconds = exact.seconds;
    for (;; report.breadth += divide_up(report.breadth, 4)) {
      index->set_breadth(report.breadth);
      const Answers found = answer(scorer, pool, queries, k, true);
      const auto [recall, error] = recall_of(found, exact);
      report.recall = recall;
      report.approximate_seconds = found.seconds;
      if (recall - 2 * error >= options.recall) return;
    }
  };
  // Rows that the model was trained on are easier than new users', so they never decide alone.
  if (scorer.ranks_its_features()) widen_for(made_up_histories(scorer, pool));
  if (options.data) widen_for(histories);
  save_file(
      report.path, [&](const ByteWriter& to) { index->write(to, scorer.checksum()); },
      scorer.name());
  return report;
}

}  // namespace sparsetrain
