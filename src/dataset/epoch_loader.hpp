#pragma once

#include <array>
#include <future>
#include <optional>

#include "dataset/row_source.hpp"
#include "sparse/candidates.hpp"
#include "sparse/tied_batches.hpp"

namespace sparsetrain {

/// Counts the non-zeros and the targets of the fullest batch, once for all passes.
void note_fullest(Batches& all, int threads);

/// The batches of a fit's epochs, which depend on the seed and the epoch's number alone. While one
/// window is in use, a thread prepares the next, even of the next epoch: its rows and their order,
/// its sampled outputs or negatives, and the counts by which back ends size their buffers.
class EpochLoader {
 public:
  struct Settings {
    Index batch_size = 1;
    bool shuffle = true;
    std::uint64_t seed = 0;
    Index sampled_outputs = 0;
    Index end_epoch = 0;  ///< the first that is not worth preparing
    std::optional<TiedDraws> tied{};
    bool is_share = false;  ///< as in Batches
    int threads = loader_threads();
  };

  EpochLoader(Source source, const Settings& settings)
      : source_(std::move(source)), settings_(settings) {}

  /// As many of an epoch's `wanted` batches, from the first on, as are in memory together. They are
  /// valid until the next call. Throws what preparing them threw.
  Batches batches(Index epoch, Range wanted);

 private:
  struct Prepared {
    Index epoch = -1;
    Range range;  ///< among the epoch's batches
    Window buffer;
    std::optional<Candidates> candidates;
    std::optional<TiedBatches> tied;
    Batches batches;

    bool holds(Index of_epoch, Index batch) const {
      return epoch == of_epoch && batch >= range.begin && batch < range.end;
    }
  };

  void prepare(Prepared& prepared, Index epoch, Index batch) const;
  void work_ahead();

  Source source_;
  Settings settings_;
  std::array<Prepared, 2> prepared_;
  int current_ = 0;
  std::future<void> ahead_;  ///< Last, since its destructor waits for the thread.
};

}  // namespace sparsetrain
