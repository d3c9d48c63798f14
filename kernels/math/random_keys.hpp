#pragma once

#include <cstdint>

// Random numbers are functions of a key and a counter, with no state. Keys name where a number is
// used (seed, step, layer, row), so that none depends on replicas, threads or device.

namespace sparsetrain {

enum class Stream { kInitial, kSplit, kShuffle, kDropout, kCandidates, kHistory, kRounding };

/// The SplitMix64 finaliser: a bijection in which each input bit affects every output bit.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// Output number `counter` of the SplitMix64 sequence that starts at `key`.
constexpr std::uint64_t subkey(std::uint64_t key, std::uint64_t counter) {
  return scramble(key + (counter + 1) * 0x9E3779B97F4A7C15);
}

constexpr std::uint64_t stream_key(std::uint64_t seed, Stream stream) {
  return subkey(scramble(seed), static_cast<std::uint64_t>(stream));
}

/// Stands for the features, whose units are their ids, in dropout_key().
inline constexpr int kInputLayer = -1;

/// Its subkey for a row of the global batch decides which of that row's units are dropped.
constexpr std::uint64_t dropout_key(std::uint64_t seed, std::int32_t batches_done, int layer) {
  return subkey(subkey(stream_key(seed, Stream::kDropout), batches_done), layer);
}

}  // namespace sparsetrain
