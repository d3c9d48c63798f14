#include "fit/checkpoint_shares.hpp"

#include <fmt/format.h>

namespace sparsetrain {
namespace {

std::string share_prefix(int rank) { return fmt::format("shares.{}.", rank); }

}  // namespace

std::vector<TensorGroup> select_tensors(std::vector<TensorGroup> groups, bool of_table) {
  for (TensorGroup& group : groups)
    std::erase_if(group.tensors,
                  [&](const Tensor& tensor) { return tensor.is_table() != of_table; });
  return groups;
}

std::vector<TensorGroup> as_share(std::vector<TensorGroup> table, Ownership ownership) {
  for (TensorGroup& group : table) {
    group.prefix.insert(0, share_prefix(ownership.rank));
    for (Tensor& tensor : group.tensors) tensor.rows = ownership.slots_below(tensor.rows);
  }
  return table;
}

std::string share_checksum_name(int rank) { return share_prefix(rank) + kTensorsChecksum; }

int count_shares(const TensorFile& file) {
  int count = 1;
  while (file.header().tensors.contains(share_checksum_name(count))) ++count;
  return count;
}

void CheckpointTensors::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  if (shares_ == 1 || !tensor.is_table())
    return StoredTensors(file_, prefix_).read(tensor, first_row, values);
  std::vector<float> share;
  for (int rank = 0; rank < shares_; ++rank) {
    const Ownership ownership{rank, shares_};
    const Range slots =
        slots_among(ownership, {first_row, first_row + std::ssize(values) / tensor.width});
    share.resize(slots.size() * tensor.width);
    read_share(tensor, ownership, slots.begin, share);
    place_rows(ownership, slots, share, first_row, values);
  }
}

void CheckpointTensors::read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                                   std::span<float> values) const {
  if (shares_ == 1 || ownership.owners != shares_)
    return WeightSource::read_share(tensor, ownership, first_slot, values);
  StoredTensors(file_, share_prefix(ownership.rank) + prefix_).read(tensor, first_slot, values);
}

}  // namespace sparsetrain
