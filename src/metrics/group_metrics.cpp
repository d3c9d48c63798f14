#include "metrics/group_metrics.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>

#include "metrics/row_metrics.hpp"

namespace sparsetrain {
namespace {

using Run = std::span<GroupedRow>;

/// Calls `visit` with each run of rows that are equal in `field`.
template <class Field, class Visit>
void for_each_run(Run rows, Field field, const Visit& visit) {
  for (auto first = rows.begin(), end = first; first != rows.end(); first = end) {
    end = std::find_if(first + 1, rows.end(),
                       [&](const GroupedRow& row) { return row.*field != *first.*field; });
    visit(Run(first, end));
  }
}

/// Each group's rows come best first.
template <class Visit>
void for_each_group(Run rows, const Visit& visit) {
  std::ranges::sort(rows, std::greater(),
                    [](const GroupedRow& row) { return std::tie(row.group, row.score, row.gain); });
  for_each_run(rows, &GroupedRow::group, visit);
}

double discounted_gain(Run group, Index k, float GroupedRow::* order) {
  double total = 0;
  Index place = 0;
  for_each_run(group, order, [&](Run tied) {
    double mean = 0;
    for (const GroupedRow& row : tied)
      mean += std::max(row.gain, 0.0F) / static_cast<double>(tied.size());
    for (const Index end = std::min(place + std::ssize(tied), k); place < end; ++place)
      total += discounted(mean, place);
  });
  return total;
}

}  // namespace

double group_auc(std::vector<GroupedRow> rows) {
  double sum = 0;
  double counted = 0;
  for_each_group(rows, [&](Run group) {
    double positives = 0;
    double wins = 0;
    for_each_run(group, &GroupedRow::score, [&](Run tied) {
      const auto here = static_cast<double>(
          std::ranges::count_if(tied, [](const GroupedRow& row) { return row.gain > 0.5F; }));
      wins += (static_cast<double>(tied.size()) - here) * (positives + here / 2);
      positives += here;
    });
    const auto size = static_cast<double>(group.size());
    if (positives == 0 || positives == size) return;
    sum += size * wins / (positives * (size - positives));
    counted += size;
  });
  return counted == 0 ? NAN : sum / counted;
}

double group_ndcg(std::vector<GroupedRow> rows, Index k) {
  double sum = 0;
  double counted = 0;
  for_each_group(rows, [&](Run group) {
    const double gained = discounted_gain(group, k, &GroupedRow::score);
    std::ranges::sort(group, std::greater(), &GroupedRow::gain);
    if (group.front().gain <= 0) return;
    sum += gained / discounted_gain(group, k, &GroupedRow::gain);
    counted += 1;
  });
  return counted == 0 ? NAN : sum / counted;
}

}  // namespace sparsetrain
