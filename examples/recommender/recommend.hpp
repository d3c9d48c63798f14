#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <sparsetrain/predictor.hpp>
#include <string>
#include <string_view>

namespace recommender {

struct Stages {
  std::size_t max_k = 100;
  std::size_t shortlist = 200;  ///< what retrieval hands to a ranker
  std::string item_column = "item";
};

/// The best items for the history in a request: those that `retriever` finds, in the order that any
/// `ranker` gives them. Throws an InputError for a request that is at fault.
nlohmann::json recommend(const sparsetrain::Predictor& retriever,
                         const std::optional<sparsetrain::Predictor>& ranker,
                         std::string_view request, const Stages& stages);

}  // namespace recommender
