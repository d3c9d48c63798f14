#include "dataset/epoch_loader.hpp"

#include "base/thread_pool.hpp"
#include "kernels/math/random_keys.hpp"

namespace sparsetrain {

void note_fullest(Batches& all, int threads) {
  std::vector<Index> nonzeros(threads);
  std::vector<Index> targets(threads);
  ThreadPool(threads).run(threads, [&](Index i, int /*thread*/) {
    const Range own{all.count() * i / threads, all.count() * (i + 1) / threads};
    if (own.size() == 0) return;
    nonzeros[i] = all.part(own).most_nonzeros();
    targets[i] = all.part(own).most_targets();
  });
  all.known_most_nonzeros = std::ranges::max(nonzeros);
  all.known_most_targets = std::ranges::max(targets);
}

Batches EpochLoader::batches(Index epoch, Range wanted) {
  if (!prepared_[current_].holds(epoch, wanted.begin)) {
    if (ahead_.valid()) ahead_.get();
    current_ = 1 - current_;
    if (!prepared_[current_].holds(epoch, wanted.begin))
      prepare(prepared_[current_], epoch, wanted.begin);
    work_ahead();
  }
  const Range held = prepared_[current_].range;
  return prepared_[current_].batches.part(
      {wanted.begin - held.begin, std::min(wanted.end, held.end) - held.begin});
}

void EpochLoader::prepare(Prepared& prepared, Index epoch, Index batch) const {
  const auto key_for = [&](Stream stream) {
    return subkey(stream_key(settings_.seed, stream), epoch);
  };
  const Index size = settings_.batch_size;
  prepared.epoch = -1;
  prepared.candidates.reset();
  prepared.tied.reset();
  const std::unique_ptr<WindowPlan> plan =
      source_->plan(WindowPlan::Use::kTraining, size,
                    settings_.shuffle ? std::optional(key_for(Stream::kShuffle)) : std::nullopt);
  const Index window = plan->window_holding(batch * size);
  const Rows rows = plan->read(window, prepared.buffer);
  Batches& all = prepared.batches = {rows.examples, rows.order, size};
  const std::uint64_t key = plan->key_of(window, key_for(Stream::kCandidates));
  if (settings_.sampled_outputs > 0)
    all = prepared.candidates.emplace(all, settings_.sampled_outputs, key).batches();
  if (settings_.tied) all = prepared.tied.emplace(all, *settings_.tied, key).batches();
  all.is_share = settings_.is_share;
  note_fullest(all, settings_.threads);
  prepared.range = {plan->places(window).begin / size, divide_up(plan->places(window).end, size)};
  prepared.epoch = epoch;
}

void EpochLoader::work_ahead() {
  constexpr Index kRowsWorthAThread = 4096;
  const Prepared& present = prepared_[current_];
  const Index rows = source_->rows();
  const bool ends_epoch = present.range.end * settings_.batch_size >= rows;
  const Index epoch = present.epoch + (ends_epoch ? 1 : 0);
  if (epoch >= settings_.end_epoch || (ends_epoch && rows < kRowsWorthAThread)) return;
  ahead_ = std::async(std::launch::async, &EpochLoader::prepare, this,
                      std::ref(prepared_[1 - current_]), epoch, ends_epoch ? 0 : present.range.end);
}

}  // namespace sparsetrain
