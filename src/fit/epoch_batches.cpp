#include "fit/epoch_batches.hpp"

#include "kernels/math/random_keys.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {

EpochBatches::EpochBatches(const FitTask& task, const TrainConfig& training, Index epochs_before)
    : draws_(training.objective.sampled_softmax),
      candidates_key_(subkey(stream_key(training.seed, Stream::kCandidates), epochs_before)),
      batches_(task.rows.training) {
  const std::uint64_t key = subkey(stream_key(training.seed, Stream::kShuffle), epochs_before);
  if (const RowStream* stream = task.rows.training_stream) {
    windows_.emplace(WindowPlan(*stream, stream->training_window_bytes(), batches_.batch_size,
                                task.options.shuffle ? std::optional(key) : std::nullopt));
    return;
  }
  if (task.options.shuffle) {
    shuffled_ = Array<std::int32_t>(batches_.order);
    shuffle_rows(shuffled_, key);
    batches_.order = shuffled_;
  }
  held_ = {0, batches_.count()};
  hold({batches_.examples, batches_.order}, candidates_key_);
}

void EpochBatches::hold(const Rows& rows, std::uint64_t candidates_key) {
  batches_ = {rows.examples, rows.order, batches_.batch_size};
  if (draws_ > 0) batches_ = candidates_.emplace(batches_, draws_, candidates_key).batches();
  batches_.known_most_nonzeros = batches_.most_nonzeros();
}

Batches EpochBatches::first_of(Range wanted) {
  if (windows_ && wanted.begin >= held_.end) {
    const Index size = batches_.batch_size;
    const Index window = windows_->plan().window_holding(wanted.begin * size);
    const Range places = windows_->plan().places(window);
    hold(windows_->turn_to(window), subkey(candidates_key_, window));
    held_ = {places.begin / size, divide_up(places.end, size)};
  }
  return batches_.part({wanted.begin - held_.begin, std::min(wanted.end, held_.end) - held_.begin});
}

}  // namespace sparsetrain
