#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "encoding/id_list.hpp"
#include "model/network.hpp"

namespace sparsetrain {

/// The user's classes or item ids, for a network's outputs. Looking one up allocates nothing.
class OutputNames {
 public:
  explicit OutputNames(const Network& network);

  /// Empty where the outputs have only numbers.
  std::string_view operator[](Index output) const { return names_ ? (*names_)[output] : ""; }

  /// By its name or, where they have none, its number.
  std::optional<std::int32_t> find(std::string_view name) const;

 private:
  std::shared_ptr<const IdList> names_;
  Index outputs_;
};

}  // namespace sparsetrain
