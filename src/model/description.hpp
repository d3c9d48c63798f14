#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "base/errors.hpp"
#include "model/network.hpp"
#include "model/tensor_file.hpp"
#include "sparsetrain/names.hpp"

// The JSON that models and checkpoints carry in their metadata. Beside the keys that
// docs/reference/model-file.md gives, it may have:
//
//   huber_delta, label_names  the loss's setting; the headings of the labels' columns
//   network.stated_only, network.recommends  absent labels are unknown; rankings skip seen items
//   hashes, hashes_plain_ids  "columns" or "ids"; whether an id is hashed without its ".0"
//   landmarks         counts of some features in a sample of rows, to notice a shifted index
//   sketch            hashes of the rows that it has converged on, to notice repeated data
//   validated_users   the share of users that a history split drew from
//   feature_units, target_units  the powers of 2 that training divided by; the weights undo them
//   feature_ids, output_ids  the tensor that holds them. `classes` is "output_ids" too if the
//                     names are not UTF-8 or exceed 10 MB.
//   metadata          the caller's own text, such as Python's feature_names
//   checksum          the XXH3 of each layer's tensors in turn, and then of the ids
//   description_checksum  that of the other keys, sorted and with no spaces; release 0.1 lacks it
//
// A model is version 2 with hashes_plain_ids, and 3 if it is tied or has a table, a log,
// log_counts, stated_only or a bf16 table.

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
