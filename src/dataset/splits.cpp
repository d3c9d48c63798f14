#include "dataset/splits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <queue>

#include "kernels/math/random_keys.hpp"
#include "sparse/remap.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

/// Asked about each of a chunk's rows in turn.
using IsHeldOut = std::function<bool(std::int32_t row)>;

/// `choice` is for the fingerprint.
Source hold_out(const RowSource& all, std::string choice,
                std::function<IsHeldOut(Range place, const Chunk&)> rule_for) {
  const auto split = [rule_for = std::move(rule_for), chunks = all.chunks()](Index number,
                                                                             Chunk chunk) {
    const Range place = chunks[number].place;
    const IsHeldOut is_held_out = rule_for(place, chunk);
    Array<std::int32_t> training(place.size());
    Array<std::int32_t> validation(place.size());
    Index count = 0;
    for (std::int32_t i = 0; i < place.size(); ++i)
      (is_held_out(i) ? validation[i - count] : training[count++]) = i;
    training.truncate(count);
    validation.truncate(place.size() - count);
    chunk.order = shared(std::move(validation));
    chunk.held_out = shared(chunk);
    chunk.order = shared(std::move(training));
    return chunk;
  };
  return all.map({.apply = split, .choice_of_rows = std::move(choice)});
}

Index rows_to_train_on(Index rows, double fraction) {
  return static_cast<Index>(static_cast<double>(rows) * (1 - fraction));
}

/// Shares `wanted` rows out by the largest remainder. Empty if too few classes have two rows.
std::vector<Index> quotas_of(const std::vector<Index>& counts, Index rows, Index wanted) {
  const Index splittable = std::ranges::count_if(counts, [](Index count) { return count > 1; });
  const Index least = 2 * splittable <= std::max<Index>(wanted, 4) && splittable <= wanted ? 1 : 0;
  const auto share = [&](Index i) {
    return static_cast<double>(counts[i]) * static_cast<double>(wanted) / static_cast<double>(rows);
  };
  std::vector<Index> quotas(counts.size());
  Index missing = wanted;
  for (Index i = 0; i < std::ssize(counts); ++i) {
    if (counts[i] > 1)
      missing -= quotas[i] = std::clamp(static_cast<Index>(share(i)), least, counts[i] - 1);
  }
  const Index step = missing > 0 ? 1 : -1;
  std::priority_queue<std::pair<double, Index>> by_need;
  const auto offer = [&](Index i) {
    if (quotas[i] + step >= least && quotas[i] + step < counts[i])
      by_need.emplace(static_cast<double>(step) * (share(i) - static_cast<double>(quotas[i])), i);
  };
  for (Index i = 0; i < std::ssize(counts); ++i) offer(i);
  for (; missing != 0; missing -= step) {
    if (by_need.empty()) return {};
    const Index i = by_need.top().second;
    by_need.pop();
    quotas[i] += step;
    offer(i);
  }
  return quotas;
}

}  // namespace

Source split_rows(const RowSource& all, double fraction, bool at_random, std::uint64_t seed) {
  const Index rows = all.rows();
  const Index trained = rows_to_train_on(rows, fraction);
  // Keeping a row with probability (still wanted) / (still to come) makes every subset as likely.
  const auto keeps = [=, key = stream_key(seed, Stream::kSplit)](Index row, Index kept_before) {
    return (at_random ? draw_below(key, row, rows - row) : 0) < trained - kept_before;
  };
  std::map<Index, Index> kept_before;  // each chunk's first row
  Index row = 0;
  Index kept = 0;
  for (const RowSource::ChunkInfo& chunk : all.chunks()) {
    for (; row < chunk.place.begin; ++row) kept += keeps(row, kept) ? 1 : 0;
    kept_before[row] = kept;
  }
  return hold_out(all, fmt::format("{} {}", at_random ? "random" : "first", trained),
                  [=](Range place, const Chunk&) {
                    return [=, count = kept_before.at(place.begin)](std::int32_t i) mutable {
                      const bool is_kept = keeps(place.begin + i, count);
                      count += is_kept ? 1 : 0;
                      return !is_kept;
                    };
                  });
}

Source split_classes(const RowSource& all, Index classes, double fraction, std::uint64_t seed) {
  const auto for_each_class = [&](const auto& visit) {
    all.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
      for (const std::int32_t row : *chunk.order) visit(class_of(*chunk.targets, row));
    });
  };
  std::vector<Index> to_come(classes);
  for_each_class([&](std::int32_t found) { ++to_come[found]; });
  const Index trained = rows_to_train_on(all.rows(), fraction);
  std::vector<Index> wanted = quotas_of(to_come, all.rows(), all.rows() - trained);
  if (wanted.empty()) return nullptr;
  const auto held_out = std::make_shared<std::vector<bool>>();
  const std::uint64_t key = stream_key(seed, Stream::kSplit);
  for_each_class([&](std::int32_t found) {
    held_out->push_back(draw_below(key, std::ssize(*held_out), to_come[found]--) < wanted[found]);
    wanted[found] -= held_out->back() ? 1 : 0;
  });
  return hold_out(all, fmt::format("stratified {}", trained), [=](Range place, const Chunk&) {
    return [=](std::int32_t i) -> bool { return (*held_out)[place.begin + i]; };
  });
}

Source split_groups(const RowSource& all, double fraction, std::uint64_t seed) {
  // Groups are counted by their hashes, so that any number of them takes little memory.
  constexpr std::size_t kBuckets = 1 << 16;
  const auto bucket_of = [key = stream_key(seed, Stream::kSplit)](std::uint64_t group) {
    return subkey(key, group) % kBuckets;
  };
  std::vector<Index> sizes(kBuckets);
  all.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    for (const std::uint64_t group : *chunk.groups) ++sizes[bucket_of(group)];
  });
  const Index wanted = all.rows() - rows_to_train_on(all.rows(), fraction);
  std::vector<bool> is_held_out(kBuckets);
  Index held = 0;
  for (std::size_t bucket = 0; bucket < kBuckets; ++bucket) {
    is_held_out[bucket] = 2 * held + sizes[bucket] <= 2 * wanted;
    held += is_held_out[bucket] ? sizes[bucket] : 0;
  }
  if (held == 0) {
    const auto smallest = std::ranges::min_element(
        sizes, {}, [](Index size) { return size == 0 ? INT64_MAX : size; });
    is_held_out[smallest - sizes.begin()] = true;
    held = *smallest;
  }
  if (held == all.rows()) return nullptr;
  return hold_out(all, "groups " + Checksum().add(sizes).text() + std::to_string(held),
                  [=](Range, const Chunk& chunk) {
                    return [&, groups = chunk.groups](std::int32_t i) -> bool {
                      return is_held_out[bucket_of((*groups)[i])];
                    };
                  });
}

Source split_times(const RowSource& all, std::shared_ptr<const RowKeys> keys, double fraction) {
  const Index stride = divide_up(all.rows(), 1 << 20);
  std::vector<double> sample;
  for (const RowSource::ChunkInfo& chunk : all.chunks()) {
    const Array<double> times = keys->times()->read(chunk.place);
    for (Index row = round_up(chunk.place.begin, stride); row < chunk.place.end; row += stride) {
      if (const double time = times[row - chunk.place.begin]; !std::isnan(time))
        sample.push_back(time);
    }
  }
  const std::optional<double> found = time_to_cut_at(std::move(sample), fraction);
  if (!found) return nullptr;
  const double cut = *found;
  return hold_out(all, fmt::format("from {}", cut),
                  [keys = std::move(keys), cut](Range place, const Chunk&) {
                    return [cut, times = shared(keys->times()->read(place))](std::int32_t i) {
                      return (*times)[i] >= cut;
                    };
                  });
}

std::optional<double> time_to_cut_at(std::vector<double> times, double fraction) {
  std::ranges::sort(times);
  if (times.empty() || times.front() == times.back()) return {};
  const auto wanted = times.begin() + std::min(rows_to_train_on(std::ssize(times), fraction),
                                               std::ssize(times) - 1);
  const auto [first, end] = std::ranges::equal_range(times, *wanted);
  const bool cuts_before =
      end == times.end() || (first != times.begin() && wanted - first <= end - wanted);
  return cuts_before ? *first : *end;
}

}  // namespace sparsetrain
