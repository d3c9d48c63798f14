#include "sparse/tied_batches.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "kernels/math/scalar.hpp"

namespace sparsetrain {

Batches TiedBatches::sizes_of(const Batches& users, Index negatives) {
  const TiedLayout layout{std::min(negatives, users.examples.features->columns), users.batch_size};
  const Index targets = std::min(
      users.most_targets(), users.batch_size * Index{2} * std::lround(TiedDraws::kMostTargets));
  return {.batch_size = layout.first_target() + targets, .tied = layout};
}

TiedBatches::TiedBatches(const Batches& users, const TiedDraws& draws, std::uint64_t key)
    : layout_{std::min(draws.negatives, users.examples.features->columns), users.batch_size,
              std::ssize(users.order)},
      items_(users.examples.features->columns) {
  Index nonzeros = 0;
  for (const std::int32_t row : users.order) {
    nonzeros += users.examples.features->row(row).size();
    if (!draws.hides_targets) nonzeros += users.examples.targets->row(row).size();
  }
  const Index item_rows = users.count() * layout_.first_target();
  constexpr double kBytesEach = 48;
  require_memory(kBytesEach * static_cast<double>(item_rows + nonzeros), "an epoch's batches",
                 "Raise --batch-size, lower --negatives, or give a --memory-limit.");
  indices_.reserve(item_rows + nonzeros);
  values_.reserve(item_rows + nonzeros);
  for (Index batch = 0; batch < users.count(); ++batch)
    add_batch(users, batch, draws, subkey(key, batch));
  pad_batches();
}

// One negative comes from each of equal stretches of the items, so they ascend and seldom repeat.
void TiedBatches::add_batch(const Batches& users, Index batch, const TiedDraws& draws,
                            std::uint64_t key) {
  negatives_.resize(layout_.negatives);
  for (Index i = 0; i < layout_.negatives; ++i) {
    const auto within = static_cast<Index>(subkey(~key, i) % items_);
    negatives_[i] = static_cast<std::int32_t>((i * items_ + within) / layout_.negatives);
    add_item(negatives_[i]);
  }
  targets_.clear();
  const std::span<const std::int32_t> rows = users.rows(batch);
  for (Index i = 0; i < layout_.users; ++i) {
    if (i < std::ssize(rows)) add_user(users.examples, rows[i], draws, subkey(key, i));
    end_row();
  }
  for (const std::int32_t item : targets_) add_item(item);
  batch_starts_.push_back(std::ssize(offsets_) - 1);
}

void TiedBatches::add_user(const Examples& examples, std::int32_t row, const TiedDraws& draws,
                           std::uint64_t key) {
  const SparseMatrix& features = *examples.features;
  const SparseMatrix& labels = draws.hides_targets ? features : *examples.targets;
  const Index first = std::ssize(values_);
  double squares = 0;
  wanted_.clear();
  for (Index k = features.offsets[row]; k < features.offsets[row + 1]; ++k) {
    const Entry entry{features.indices[k], features.values[k]};
    if (scalar::uniform(key, static_cast<std::uint32_t>(entry.index)) >= draws.hidden_share) {
      indices_.push_back(entry.index);
      values_.push_back(entry.value);
      squares += double{entry.value} * entry.value;
    } else if (draws.hides_targets) {
      wanted_.push_back(entry);
    }
  }
  const double scale = 1 / std::sqrt(squares);
  for (float& value : std::span(values_).subspan(first)) value = static_cast<float>(value * scale);
  for (Index k = labels.offsets[row]; !draws.hides_targets && k < labels.offsets[row + 1]; ++k)
    wanted_.push_back({labels.indices[k], labels.values[k]});

  add_met_negatives(labels.columns_of(row));
  const double weight = (examples.weights.empty() ? 1 : examples.weights[row]) /
                        std::sqrt(std::sqrt(static_cast<double>(labels.row(row).size())));
  double mass = 0;
  for (const Entry target : wanted_) mass += target.value;
  for (const Entry target : wanted_) {
    const double chance = std::min(1.0, TiedDraws::kMostTargets * target.value / mass);
    if (scalar::uniform(~key, static_cast<std::uint32_t>(target.index)) >= chance) continue;
    links_.push_back({static_cast<std::int32_t>(layout_.first_target() + std::ssize(targets_)),
                      static_cast<float>(weight * target.value / chance)});
    targets_.push_back(target.index);
  }
  link_starts_.push_back(std::ssize(links_));
}

// An item lies in two stretches at most.
void TiedBatches::add_met_negatives(std::span<const std::int32_t> items) {
  for (const std::int32_t item : items) {
    const Index first = item * layout_.negatives / items_;
    for (Index i = first; i < std::min(first + 2, layout_.negatives); ++i) {
      if (negatives_[i] == item) links_.push_back({static_cast<std::int32_t>(i), 0});
    }
  }
}

void TiedBatches::add_item(std::int32_t item) {
  indices_.push_back(item);
  values_.push_back(1);
  end_row();
}

// All batches are as long as the longest, by way of one empty row.
void TiedBatches::pad_batches() {
  const Index empty = std::ssize(offsets_) - 1;
  if (empty >= kLargestDimension)
    refuse("an epoch's batches have too many rows. Give a --memory-limit, to take them in parts.");
  end_row();
  const Index count = std::ssize(batch_starts_) - 1;
  Index length = 0;
  for (Index batch = 0; batch < count; ++batch)
    length = std::max(length, batch_starts_[batch + 1] - batch_starts_[batch]);
  order_ = Array<std::int32_t>(count * length);
  std::ranges::fill(order_, static_cast<std::int32_t>(empty));
  for (Index batch = 0; batch < count; ++batch) {
    std::int32_t* rows = order_.data() + batch * length;
    std::iota(rows, rows + batch_starts_[batch + 1] - batch_starts_[batch],
              static_cast<std::int32_t>(batch_starts_[batch]));
  }
  features_ = {empty + 1, items_, Array<Index>::borrowed(offsets_),
               Array<std::int32_t>::borrowed(indices_), Array<float>::borrowed(values_)};
  no_targets_ = {empty + 1, items_, Array<Index>(empty + 2)};
  layout_.link_starts = link_starts_.data();
  layout_.links = links_.data();
  batches_ = {.examples = {&features_, &no_targets_},
              .order = order_,
              .batch_size = length,
              .known_most_targets = 0,
              .tied = layout_};
}

}  // namespace sparsetrain
