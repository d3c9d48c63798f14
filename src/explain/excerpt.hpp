#pragma once

#include <span>
#include <vector>

#include "dataset/row_source.hpp"
#include "distributed/process_group.hpp"
#include "model/weights.hpp"

namespace sparsetrain {

/// A few rows, and a network cut down to the features that they touch, so that a table of millions
/// of rows need not be held again in float64. A tied network stays whole, since its features are
/// its outputs. It views the whole network's weights.
class Excerpt final : public WeightSource {
 public:
  /// `places` count the rows that `source` has in use, and ascend.
  Excerpt(const Network& network, const WeightSource& weights, const RowSource& source,
          std::span<const Index> places);

  const Network& network() const { return network_; }
  Batches batch() const { return {rows_.examples, rows_.order, rows_.count()}; }

  /// For each of its features, that of the whole network.
  const std::vector<std::int32_t>& origins() const { return origins_; }

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;

 private:
  Tensor whole_table_;
  const WeightSource& weights_;
  Network network_;
  Window buffer_;
  Rows rows_;
  SparseMatrix features_;
  std::vector<std::int32_t> origins_;
};

/// The rows at sample_places(), in memory. Any `sharers` all call it, and each gets whole rows.
Source whole_sample(const RowSource& source, ProcessGroup* sharers);

/// Up to `most` random places among `rows`, ascending.
std::vector<Index> sample_places(Index rows, Index most = 10'000, std::uint64_t seed = 0);

}  // namespace sparsetrain
