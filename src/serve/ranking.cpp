// The Scorer's rankings: of all outputs, of a list, or of what an index finds.

#include "base/ranking.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/flush_denormals.hpp"
#include "serve/scorer.hpp"

namespace sparsetrain::serve {

/// One call's filters, as marks in the scratch memory, which it leaves as it found them.
class Scorer::Ranking {
 public:
  Ranking(const Scorer& scorer, Scratch& scratch, const TopKOptions& options,
          std::span<const Entry> seen)
      : scorer_(scorer),
        scratch_(scratch),
        options_(options),
        only_(options.only.value_or(std::span<const std::int32_t>())),
        seen_(seen) {
    if (options.approximate && !scorer.index_) {
      refuse_file(scorer.file_,
                  "an approximate ranking needs its index. Build that with `sparsetrain index`, "
                  "and open the model with it.");
    }
    for (const std::int32_t output : only_) scorer.require_output(output, "An allowed item");
    for (const std::int32_t output : options.exclude) scorer.require_output(output, "An exclusion");
    mark(kAllowed, kBarred);
  }
  ~Ranking() { mark(0, 0); }
  Ranking(const Ranking&) = delete;
  Ranking& operator=(const Ranking&) = delete;

  /// The outputs that are worth scoring for the best `k`. With `uses_index`, for the vector in
  /// Scratch::hidden.
  Wanted shortlist(Index k, bool uses_index, std::span<const Entry> history = {}) const {
    Index count = uses_index ? search(k, history) : -1;
    if (count < 0 && !options_.only) return {.count = scorer_.outputs()};
    std::int32_t* const list = scratch_.shortlist.data();
    if (count < 0) {
      count = 0;
      for (const std::int32_t output : only_) {
        if (scratch_.marks[output] != kAllowed) continue;
        scratch_.marks[output] = kListed;
        list[count++] = output;
      }
    }
    if (!std::is_sorted(list, list + count)) std::sort(list, list + count);
    return {list, count};
  }

  /// Fills the start of `best` from the scores of a shortlist.
  std::span<Scored> pick(Wanted wanted, std::span<const float> scores,
                         std::span<Scored> best) const {
    const auto is_barred = [&](Index i) {
      return wanted.outputs == nullptr && scratch_.marks[i] == kBarred;
    };
    best = best.first(rank_largest(scores, is_barred, best));
    for (Scored& place : best.first(wanted.outputs == nullptr ? 0 : best.size()))
      place.item = wanted.outputs[place.item];
    return best;
  }

 private:
  static constexpr std::uint8_t kAllowed = 1;
  static constexpr std::uint8_t kBarred = 2;
  static constexpr std::uint8_t kListed = 3;

  void mark(std::uint8_t allowed, std::uint8_t barred) const {
    for (const std::int32_t output : only_) scratch_.marks[output] = allowed;
    for (const std::int32_t output : options_.exclude) scratch_.marks[output] = barred;
    for (const Entry entry : seen_) scratch_.marks[entry.index] = barred;
  }

  /// Returns how many it has put in the shortlist, or -1 where scoring all that are allowed costs
  /// less. The search widens until the filters leave enough of it.
  Index search(Index k, std::span<const Entry> history) const {
    constexpr Index kScoresAFind = 16;
    const ItemIndex& index = *scorer_.index_;
    const Index allowed = options_.only ? std::ssize(only_) : scorer_.outputs();
    const Index wanted = std::max(index.breadth(), 2 * std::min(k, allowed));
    const std::span<const float> query(scratch_.hidden.data(), scorer_.embedding_size());
    const std::uint8_t eligible = options_.only ? kAllowed : 0;
    // What is left out tends to be the user's own items, and so among the first to be found.
    const Index spare = std::ssize(seen_) + std::min(std::ssize(options_.exclude), 4 * wanted);
    Index breadth =
        wanted * std::max<Index>(scorer_.outputs() / std::max<Index>(allowed, 1), 1) + spare;
    // Whether a first search pays does not depend on the row, so a measured recall holds for all.
    for (; (breadth - spare) * kScoresAFind < allowed && breadth < allowed; breadth *= 4) {
      const std::span found =
          index.search(query, history, std::span(scratch_.shortlist.data(), breadth));
      const auto others = std::ranges::remove_if(
          found, [&](std::int32_t item) { return scratch_.marks[item] != eligible; });
      if (const Index left = std::ssize(found) - std::ssize(others); 2 * left >= wanted)
        return left;
    }
    return -1;
  }

  const Scorer& scorer_;
  Scratch& scratch_;
  const TopKOptions& options_;
  std::span<const std::int32_t> only_;
  std::span<const Entry> seen_;
};

std::span<Scored> Scorer::top_k(const AnyRow& row, std::span<Scored> best, Scratch& scratch,
                                const TopKOptions& options) const {
  const FlushDenormals as_in_training;
  if (options.exclude_seen && !ranks_its_features_) {
    refuse_file(file_,
                "exclude_seen needs features and outputs that are the same items, and this model's "
                "are not. List the outputs in exclude.");
  }
  if (options.exclude_seen && options.include_seen)
    refuse("exclude_seen and include_seen are opposites. Set one.");
  const bool excludes_seen = options.exclude_seen || (excludes_seen_ && !options.include_seen);
  const std::span<const Entry> inputs = read(row, excludes_seen, scratch);
  const Ranking ranking(*this, scratch, options, inputs.first(excludes_seen ? inputs.size() : 0));
  const std::span<const Entry> active = run_hidden(first_layer(), inputs, scratch);
  const auto sums_of = [&](Wanted wanted) {
    return run_last(first_layer(), active, wanted, scratch.logits.data(), scratch);
  };
  const Wanted wanted = ranking.shortlist(std::ssize(best), options.approximate,
                                          inputs.first(network_.tied ? inputs.size() : 0));

  // A filter changes no score, so an exact softmax is over all outputs.
  const bool has_softmax = objective_.is_softmax() && !network_.tied && !options.logits;
  const bool scores_all_too = has_softmax && wanted.outputs != nullptr && !options.approximate;
  Softmax softmax = scores_all_too ? softmax_of(sums_of({.count = outputs()})) : Softmax{};
  const std::span<float> sums = sums_of(wanted);
  if (has_softmax && !scores_all_too) softmax = softmax_of(sums);

  best = ranking.pick(wanted, sums, best);
  const std::span<float> scores = sums.first(best.size());
  std::ranges::transform(best, scores.begin(), &Scored::score);
  finish_scores(scores, softmax, options.logits);
  for (std::size_t place = 0; place < best.size(); ++place) best[place].score = scores[place];
  return best;
}

// An item's row of the first layer is its vector in a tied model, and what it says of its user in
// any other.
std::span<Scored> Scorer::similar(Index item, std::span<Scored> best, Scratch& scratch,
                                  const TopKOptions& options) const {
  const FlushDenormals as_in_training;
  require_vectors();
  if (!ranks_its_features_) {
    refuse_file(file_,
                "its features and outputs are not the same items, so none is like another. Train "
                "on data that is its own labels.");
  }
  if (options.approximate && !network_.tied)
    refuse_file(file_, "only a tied model's index finds similar items. Ask for exact ones.");
  require_output(item, "The item asked for");
  reserve(scratch);
  const Layer& table = first_layer();
  const Entry itself{static_cast<std::int32_t>(item), 1};
  const Ranking ranking(*this, scratch, options, {&itself, 1});
  const std::span<float> direction(scratch.hidden.data(), table.outputs);
  for (Index i = 0; i < table.outputs; ++i) direction[i] = table.weight(item * table.outputs + i);
  kernels_.scale_to_length_one(direction);
  require_finite(direction);
  const Wanted wanted = ranking.shortlist(std::ssize(best), options.approximate);
  const std::span<float> cosines(scratch.logits.data(), wanted.count);
  kernels_.cosines(table, direction.data(), wanted, cosines.data());
  require_finite(cosines);
  return ranking.pick(wanted, cosines, best);
}

}  // namespace sparsetrain::serve
