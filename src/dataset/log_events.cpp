#include "dataset/log_events.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"
#include "encoding/event_weights.hpp"
#include "io/formats/coordinates.hpp"
#include "sparse/entry_sets.hpp"

namespace sparsetrain {
namespace {

// Users who left long ago still show which items go together, so they keep a little weight.
Array<float> recency_of(std::span<const double> latest, double half_life) {
  constexpr float kLeast = 0.02F;
  const double now = std::ranges::max(latest);
  Array<float> weights(std::ssize(latest));
  std::ranges::transform(latest, weights.begin(), [&](double time) {
    return std::max(decay_after(now - time, half_life), kLeast);
  });
  const double mean =
      std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(weights.size());
  for (float& weight : weights) weight = static_cast<float>(weight / mean);
  return weights;
}

}  // namespace

Histories histories_of(std::string_view file, std::span<const Event> events, Index users,
                       Index items, const LogEncoding& log, double from, double until) {
  const auto is_within = [&](const Event& event) {
    return event.time >= from && event.time < until;
  };
  std::vector<double> latest(users, -HUGE_VAL);
  for (const Event& event : events) {
    if (is_within(event)) latest[event.user] = std::max(latest[event.user], event.time);
  }
  parsing::Coordinates weighted{std::string(file)};
  parsing::Coordinates passed{std::string(file)};
  for (const Event& event : events) {
    if (!is_within(event)) continue;
    const float decay =
        log.half_life > 0 ? decay_after(latest[event.user] - event.time, log.half_life) : 1;
    weighted.add(event.user, event.item, event.value * decay);
    if (event.value <= 0) passed.add(event.user, event.item, 1);
  }
  Histories histories{weighted.finish(users, items), passed.finish(users, items)};
  if (log.is_binary) {
    for (float& value : histories.matrix.values) value = std::min(value, 1.0F);
  }
  if (log.positive_only) drop_negatives(histories.matrix);
  if (log.half_life > 0) histories.recency = recency_of(latest, log.half_life);
  return histories;
}

Index fill_missing_times(std::string_view file, std::span<Event> events) {
  double earliest = HUGE_VAL;
  for (const Event& event : events) earliest = std::fmin(earliest, event.time);
  if (std::isinf(earliest))
    refuse_file(file, "its column of times is empty. Name another with --time.");
  Index missing = 0;
  for (Event& event : events) {
    if (!std::isnan(event.time)) continue;
    event.time = earliest;
    ++missing;
  }
  return missing;
}

}  // namespace sparsetrain
