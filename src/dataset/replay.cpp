#include "dataset/replay.hpp"

#include <algorithm>
#include <map>

#include "base/checksum.hpp"
#include "dataset/division.hpp"
#include "encoding/id_list.hpp"
#include "kernels/math/random_keys.hpp"

namespace sparsetrain {

Sketch sketch_of(const EncodedData& rows) {
  constexpr std::size_t kHashes = 128;
  std::map<std::uint64_t, Index> counts;
  std::uint64_t bound = UINT64_MAX;
  const auto add = [&](std::uint64_t hash) {
    hash >>= 16;  // Any reader of JSON holds 48 bits exactly.
    if (hash > bound) return;
    ++counts[hash];
    if (counts.size() > kHashes) counts.erase(std::prev(counts.end()));
    if (counts.size() == kHashes) bound = counts.rbegin()->first;
  };
  const IdList* ids = rows.info().row_ids.get();
  Index place = 0;
  rows.rows()->for_each_chunk(Need::kAll, [&](const Chunk& chunk) {
    if (!rows.targets_are_features()) {
      const auto hashes = row_totals(*chunk.features, sharers_of(rows.info()), [](auto columns) {
        std::uint64_t sum = 0;
        for (const std::int32_t column : columns) sum += subkey(0, column);
        return sum;
      });
      for (const std::int32_t row : *chunk.order) add(subkey(hashes[row], 0));
      return;
    }
    for (const std::int32_t row : *chunk.order) {
      const std::uint64_t user =
          ids ? hash_of(std::as_bytes(std::span((*ids)[place]))) : subkey(0, place);
      for (const std::int32_t item : chunk.features->columns_of(row)) add(subkey(user, item));
      ++place;
    }
  });
  // A row that occurs twice is likely to occur in any other day's data too.
  Sketch sketch;
  for (const auto& [hash, count] : counts) {
    if (count == 1) sketch.push_back(hash);
  }
  return sketch;
}

double shrink_for(const Sketch& earlier, const Sketch& today) {
  constexpr Index kFewestCompared = 8;
  constexpr double kShrink = 0.5;
  if (today.empty() || today == earlier) return 0;
  const std::span compared(earlier.begin(), std::ranges::upper_bound(earlier, today.back()));
  const Index repeated = std::ranges::count_if(
      compared, [&](std::uint64_t hash) { return std::ranges::binary_search(today, hash); });
  return std::ssize(compared) >= kFewestCompared && 4 * repeated >= 3 * std::ssize(compared)
             ? kShrink
             : 0;
}

}  // namespace sparsetrain
