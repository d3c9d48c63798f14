#pragma once

#include <span>
#include <vector>

#include "base/array.hpp"
#include "kernels/cpu/kernels.hpp"
#include "sparsetrain/options.hpp"

namespace sparsetrain::benchmark {

/// Values between -1 and 1, of which about `zero_share` are zero. Each call gives others.
Array<float> random_floats(Index count, double zero_share = 0);

/// Random weights, with moments of the sizes that training leaves.
class Parameters {
 public:
  /// With `idle_rows` it is laid out as a wide table is: a row's moments follow its weights.
  Parameters(Index rows, Index width, bool idle_rows = false);

  const RowTable& table() const { return table_; }

 private:
  Array<float> floats_;
  Array<std::int32_t> last_steps_;
  RowTable table_;
};

/// The default optimizer, some way into training.
class WarmOptimizer {
 public:
  static const WarmOptimizer& get();

  StepState state;
  std::vector<Gap> coming_gaps;

 private:
  WarmOptimizer();

  double rate_ = OptimizerOptions{}.learning_rate();
  std::vector<StepRecord> history_;
};

/// Sparse lines that own their memory.
class OwnedLines {
 public:
  void add(std::span<const Entry> line) {
    entries_.insert(entries_.end(), line.begin(), line.end());
    starts_.push_back(std::ssize(entries_));
  }
  cpu::CsrView view() const { return {starts_.data(), entries_.data(), std::ssize(starts_) - 1}; }

 private:
  std::vector<Index> starts_{0};
  std::vector<Entry> entries_;
};

/// Room for the kernels of one thread.
float* kernel_scratch();

}  // namespace sparsetrain::benchmark
