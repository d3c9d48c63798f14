#pragma once

#include "backend/network_view.hpp"
#include "base/thread_pool.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sparsetrain::cpu {

/// What a tied model has in place of later layers.
struct TiedHead {
  const Kernels& kernels;
  ThreadPool& pool;
  float* scratch;  ///< [threads, kScratchFloats]

  void scale(const Vectors& vectors) const;

  /// Backend::contrast(). It sets a tally for each of the step's own users.
  void contrast(const TiedView& tied, Precision precision, LossStats* row_stats) const;
};

}  // namespace sparsetrain::cpu
