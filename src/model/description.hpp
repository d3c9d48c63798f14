#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "base/errors.hpp"
#include "model/network.hpp"
#include "model/tensor_file.hpp"
#include "sparsetrain/names.hpp"

// The JSON that models and checkpoints carry in their metadata.

namespace sparsetrain {

/// Fields that the first release lacked are written only where they differ from their defaults.
nlohmann::json description_of(const Network& network);

// These are for read_description()'s `read`, which catches what they throw.
Network described_network(const nlohmann::json& description, const TensorFile& file);

template <class Enum, std::size_t N>
Enum parse_name(const nlohmann::json& text, const Names<Enum, N>& names) {
  for (const auto& [name, value] : names) {
    if (name == text.get_ref<const std::string&>()) return value;
  }
  refuse("{} is unknown to this release.", text.dump(-1, ' ', true));
}

/// Gives `read` the parsed text. Any failure becomes an InputError that names the file.
void read_description(const std::string& file, const std::string& text, int newest_version,
                      const std::function<void(nlohmann::json&)>& read);

}  // namespace sparsetrain
