#include "dataset/label_digest.hpp"

#include <array>
#include <cmath>

#include "dataset/stored_matrix.hpp"
#include "sparse/remap.hpp"

namespace sparsetrain {

void LabelDigest::add(Labels labels) {
  for (std::int32_t row = 0; labels.matrix && row < labels.rows(); ++row) {
    const std::span<const float> values = labels.matrix->values_of(row);
    const bool all_ones = std::ranges::count(values, 1.0F) == std::ssize(values);
    const unsigned kind = 1U << ((are_probabilities(values) ? 1 : 0) + (all_ones ? 2 : 0) +
                                 (std::ranges::all_of(values, is_share) ? 4 : 0));
    if ((kinds_seen_ & kind) != 0) continue;
    kinds_seen_ |= kind;
    witnesses_.emplace_back(take_rows(*labels.matrix, std::array{row}), labels.row_name(row));
  }
  has_gaps_ =
      has_gaps_ || std::ranges::any_of(labels.numbers, [](auto x) { return std::isnan(x); });
  const std::vector<long double> distinct = distinct_numbers(labels);
  numbers_.insert(numbers_.end(), distinct.begin(), distinct.end());
  rows_ += labels.rows();
  form_ = std::move(labels);
  if (std::ssize(numbers_) > 2 * distinct_) keep_distinct();
}

// Amounts may all differ. Their least, their greatest, a fraction and many others show what they
// are.
void LabelDigest::keep_distinct() {
  constexpr Index kMostInferredClasses = 1 << 20;
  constexpr Index kAmountsKept = 2000;
  std::ranges::sort(numbers_);
  numbers_.erase(std::unique(numbers_.begin(), numbers_.end()), numbers_.end());
  const auto fraction = std::ranges::find_if(numbers_, [](auto x) { return x != std::floor(x); });
  const bool are_amounts = !form_.names && forced_ != Task::kMulticlass &&
                           (forced_ || is_thinned_ || fraction != numbers_.end() ||
                            std::ssize(numbers_) > kMostInferredClasses);
  if (are_amounts && std::ssize(numbers_) > kAmountsKept) {
    const auto middle = numbers_.begin() + kAmountsKept - 2;
    if (fraction > middle && fraction < numbers_.end() - 1) *middle = *fraction;
    numbers_.erase(middle + 1, numbers_.end() - 1);
    is_thinned_ = true;
  }
  distinct_ = std::ssize(numbers_);
}

Labels LabelDigest::take() {
  if (form_.matrix) {
    StoredMatrix rows(form_.file);
    std::vector<std::string> names;
    for (const auto& [row, name] : witnesses_) {
      rows.append(row);
      names.push_back(name);
    }
    form_.matrix = std::make_shared<SparseMatrix>(rows.take(form_.matrix->columns));
    form_.place_of_row = [names](Index row) { return names[row]; };
    return std::move(form_);
  }
  keep_distinct();
  form_.place_of_row = nullptr;
  if (has_gaps_) numbers_.push_back(NAN);
  form_.numbers = Array<long double>(numbers_);
  form_.digested_rows = is_thinned_ ? 0 : rows_;
  return std::move(form_);
}

}  // namespace sparsetrain
