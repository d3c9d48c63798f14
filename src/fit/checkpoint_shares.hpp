#pragma once

#include <string>
#include <vector>

#include "model/tensor_file.hpp"

// Ranks that shard a large first layer each write their own rows of it, as a share: tensors of
// their own, followed by their checksum. The shares come last in the file, in rank order.

namespace sparsetrain {

/// Some tensors of a checkpoint, under one prefix.
struct TensorGroup {
  std::string prefix;
  std::vector<Tensor> tensors;
};

/// Of each group, the tensors that are the table's, or else those that are not.
std::vector<TensorGroup> select_tensors(std::vector<TensorGroup> groups, bool of_table);

/// The `table`'s groups as one owner's share has them.
std::vector<TensorGroup> as_share(std::vector<TensorGroup> table, Ownership ownership);

std::string share_checksum_name(int rank);

/// 1 for a file without shares.
int count_shares(const TensorFile& file);

/// Whole tensors from a checkpoint that outlives it, whether or not it has shares.
class CheckpointTensors final : public WeightSource {
 public:
  CheckpointTensors(const TensorFile& file, std::string prefix)
      : file_(file), prefix_(std::move(prefix)), shares_(count_shares(file)) {}

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;
  void read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                  std::span<float> values) const override;

 private:
  const TensorFile& file_;
  std::string prefix_;
  int shares_;
};

}  // namespace sparsetrain
