#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/network.hpp"
#include "sparsetrain/model.hpp"

namespace sparsetrain {

/// What the options of a prediction leave out of each row's ranking.
struct RankingFilter {
  /// Throws an InputError unless the options suit the network.
  RankingFilter(const Network& network, const PredictOptions& options);

  bool excludes_seen = false;
  std::vector<std::uint8_t> barred;  ///< as Query::barred
  std::vector<std::string> warnings;
};

}  // namespace sparsetrain
