#include "engine/data_parallel_engine.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>

#include "base/errors.hpp"
#include "engine/step_history.hpp"

namespace sparsetrain {
namespace {

/// Lets any process end a pass, after the same batch in all. A vote holds up the hosts, so there
/// are about ten in a second, and each sets the batch of the next.
class StopVote {
 public:
  explicit StopVote(ProcessGroup& group) : group_(group) {}

  bool goes_on(Index done, bool wished_here) {
    using namespace std::chrono_literals;
    objects_ = objects_ || !wished_here;
    if (done < next_) return true;
    const Clock::time_point now = Clock::now();
    const bool too_soon = now - std::exchange(last_, now) < 100ms;
    const Index proposal = too_soon ? 2 * gap_ : divide_up(gap_, 2);
    gap_ = std::ranges::min(group_.all_gather_values(objects_ ? 0 : proposal));
    next_ = done + gap_;
    return gap_ > 0;
  }

 private:
  using Clock = std::chrono::steady_clock;

  ProcessGroup& group_;
  Index next_ = 1;
  Index gap_ = 1;
  bool objects_ = false;
  Clock::time_point last_ = Clock::now();
};

}  // namespace

DataParallelEngine::DataParallelEngine(std::vector<Device> devices, Network network,
                                       const std::optional<TrainConfig>& training,
                                       const WeightSource& start, Placement placement,
                                       Precision precision, ProcessGroup* group)
    : devices_(std::move(devices)),
      network_(std::move(network)),
      training_(training),
      placement_(placement),
      group_(group),
      replicas_(devices_.size()) {
  on_each_rank([&](int rank) {
    Device& device = devices_[rank];
    device.collective->connect();
    replicas_[rank] = std::make_unique<Replica>(device, network_, training, placement, precision);
    replicas_[rank]->start_from(start, device.host_threads);
  });
  scoring_limits_ = devices_.front().backend->scoring_limits();
  Index& floats = scoring_limits_.floats;
  for (const Device& device : devices_) {
    floats = std::min(floats, device.backend->scoring_limits().floats);
  }
  if (group_ != nullptr) floats = std::ranges::min(group_->all_gather_values(floats));
}

LossStats DataParallelEngine::train(const Batches& batches, const BatchCallback& after_batch,
                                    const LearningRates& rates) {
  return run(batches, Purpose::kTrain, after_batch,
             [&](int rank, const Pass& pass, const Replica::GoOn& go_on) {
               if (logs_changes_) undo_logs_[rank].before_pass(batches);
               return replicas_[rank]->train(pass, go_on, rates);
             });
}

LossStats DataParallelEngine::evaluate(const Examples& examples, std::span<const std::int32_t> rows,
                                       const std::optional<Query>& query,
                                       const Interrupt& interrupt) {
  if (interrupt && in_any_process(interrupt())) throw Interrupted();
  BatchCallback after_batch;
  if (interrupt) after_batch = [&](Index) { return !interrupt(); };
  const LossStats stats = run(scoring_batches(examples, rows), Purpose::kEvaluate, after_batch,
                              [&](int rank, Pass pass, const Replica::GoOn& go_on) {
                                if (query) pass.query = &*query;
                                return replicas_[rank]->score(pass, go_on);
                              });
  if (interrupt && stats.rows < std::ssize(rows)) throw Interrupted();
  return stats;
}

void DataParallelEngine::predict(const Examples& examples, std::span<const std::int32_t> rows,
                                 const Query& query, Purpose purpose) {
  run(scoring_batches({.features = examples.features, .row_scales = examples.row_scales}, rows),
      purpose, nullptr, [&](int rank, Pass pass, const Replica::GoOn&) {
        pass.query = &query;
        return replicas_[rank]->score(pass);
      });
}

void DataParallelEngine::trim_history() {
  if (logs_changes_ || !is_history_long(counters(), network_)) return;
  on_each_rank([&](int rank) { replicas_[rank]->restart_history(); });
}

void DataParallelEngine::start_undo_log() {
  require_sound();
  if (!training_) fail("these replicas only score.");
  while (std::ssize(undo_logs_) < size()) {
    const std::size_t rank = undo_logs_.size();
    undo_logs_.emplace_back(*devices_[rank].backend, replicas_[rank]->memory(), network_,
                            *training_);
  }
  for (UndoLog& log : undo_logs_) log.start();
  logs_changes_ = true;
}

void DataParallelEngine::roll_back() {
  if (!std::exchange(logs_changes_, false)) return;
  on_each_rank([&](int rank) { undo_logs_[rank].roll_back(); });
}

std::optional<Tensor> DataParallelEngine::find_overflow() const {
  for (const UndoLog& log : undo_logs_) {
    if (std::optional<Tensor> tensor = log.find_overflow()) return tensor;
  }
  return std::nullopt;
}

void DataParallelEngine::set_penalty_scales(std::span<const float> scales) {
  on_each_rank([&](int rank) { replicas_[rank]->set_penalty_scales(scales); });
}

double DataParallelEngine::penalty() const {
  if (!training_ || !training_->loss_has_penalty()) return 0;
  const DeviceWeights weights(memories(), share());
  double total = 0;
  for (const Tensor& tensor : network_.tensors()) {
    const bool counts_here = is_first_rank(group_) || (tensor.is_table() && share().owners > 1);
    if (!counts_here || !tensor.is_matrix() || training_->has_idle_rows(tensor)) continue;
    for (const ReplicaMemory* holder : weights.holders_of(tensor)) total += holder->penalty(tensor);
  }
  all_reduce(std::span(&total, 1));
  return total;
}

void DataParallelEngine::read(const Tensor& tensor, Index first_row,
                              std::span<float> values) const {
  DeviceWeights(memories(), share()).read(tensor, first_row, values);
}

void DataParallelEngine::read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                                    std::span<float> values) const {
  DeviceWeights(memories(), share()).read_share(tensor, ownership, first_slot, values);
}

std::vector<const ReplicaMemory*> DataParallelEngine::memories() const {
  require_sound();
  std::vector<const ReplicaMemory*> all(size());
  for (int rank = 0; rank < size(); ++rank) all[rank] = &replicas_[rank]->memory();
  return all;
}

Ownership DataParallelEngine::share() const {
  return group_ == nullptr ? Ownership{} : replicas_.front()->memory().view().table().ownership;
}

OptimizerState DataParallelEngine::read_optimizer_state() const {
  require_sound();
  return replicas_.front()->memory().read_optimizer_state();
}

StepCounters DataParallelEngine::counters() const {
  require_sound();
  return devices_.front().backend->load(replicas_.front()->memory().view().state);
}

KeptWeights& DataParallelEngine::kept() {
  require_sound();
  if (!kept_) kept_ = std::make_unique<KeptWeights>(devices_, network_, placement_, share());
  return *kept_;
}

void DataParallelEngine::keep_weights() { kept().copy_from(memories()); }

void DataParallelEngine::keep_weights(const WeightSource& source) { kept().copy_from(source); }

std::unique_ptr<WeightSource> DataParallelEngine::release_kept_weights() {
  std::unique_ptr<WeightSource> weights = kept().release();
  kept_.reset();
  return weights;
}

std::vector<Device> DataParallelEngine::release_devices() && {
  require_sound();
  kept_.reset();
  undo_logs_.clear();
  replicas_.clear();
  return std::move(devices_);
}

// A row's score depends on its batch by rounding at most, so batches are as long as the devices
// like.
Batches DataParallelEngine::scoring_batches(const Examples& examples,
                                            std::span<const std::int32_t> rows) const {
  constexpr Index kFloatsANonzero = 8;  // in the buffers that prepare a batch
  const int replicas = devices_.front().collective->size();
  const SparseMatrix& features = *examples.features;
  Index mean_length = features.nonzeros() / std::max<Index>(features.rows, 1);
  // Ranks that divide the features must still cut the same batches.
  if (group_ != nullptr) mean_length = std::ranges::max(group_->all_gather_values(mean_length));
  const Index row_floats = network_.units() + kFloatsANonzero * mean_length;
  const Index shard_rows = std::clamp<Index>(scoring_limits_.floats / row_floats, kFewestScoredRows,
                                             scoring_limits_.rows);
  return {examples, rows, std::min(shard_rows * replicas, std::ssize(rows))};
}

void DataParallelEngine::on_each_rank(const std::function<void(int)>& work) {
  require_sound();
  std::mutex mutex;
  std::exception_ptr cause;
  const auto stop = [&](int rank, std::string_view message) {
    // The cause is kept before the abort, so that no Aborted which follows can hide it.
    if (const std::scoped_lock lock(mutex); !cause) cause = std::current_exception();
    devices_[rank].collective->abort(message);
  };
  const auto guarded = [&](int rank, const auto& body) {
    try {
      body();
    } catch (const Aborted&) {
      stop(rank, "");
    } catch (const std::exception& error) {
      stop(rank, error.what());
    } catch (...) {
      stop(rank, "a callback has thrown.");
    }
  };
  std::vector<std::jthread> others;
  guarded(0, [&] {
    for (int rank = 1; rank < size(); ++rank) {
      others.emplace_back([&, rank] { guarded(rank, [&] { work(rank); }); });
    }
    work(0);
  });
  others.clear();
  failed_ = cause != nullptr;
  if (failed_) std::rethrow_exception(cause);
}

// Queued steps may have run on with exchanges that were cut short.
void DataParallelEngine::require_sound() const {
  if (failed_) fail("an earlier call failed midway, so these weights are lost. Start again.");
}

LossStats DataParallelEngine::run(const Batches& batches, Purpose purpose,
                                  const BatchCallback& after_batch, const Work& work) {
  if (batches.order.empty()) return {};
  const Index most_nonzeros = batches.most_nonzeros();
  const Index most_targets = batches.most_targets();
  if (purpose == Purpose::kTrain && most_nonzeros > kLargestDimension) {
    refuse("a batch would hold {} non-zeros, and the limit is {}. Lower --batch-size.",
           most_nonzeros, kLargestDimension);
  }
  std::vector<LossStats> replica_stats(size());
  // All replicas must end after the same batch. Exchanges hold each within a few of the first.
  const Index notice = size() == 1 ? 0 : Backend::kMostStepsQueued + 2;
  std::atomic<Index> end = batches.count();
  on_each_rank([&](int rank) {
    std::optional<StopVote> vote;
    if (group_ != nullptr) vote.emplace(*group_);
    const auto go_on = [&](Index done) {
      if (!after_batch) return true;
      if (vote) return vote->goes_on(done, after_batch(done));
      if (rank == 0 && !after_batch(done)) end = std::min<Index>(end, done + notice);
      return done < end;
    };
    const Shard shard = replicas_[rank]->shard();
    replica_stats[rank] = work(rank, {batches, shard, purpose, most_nonzeros, most_targets}, go_on);
  });

  LossStats total;
  for (const LossStats& stats : replica_stats) total += stats;
  all_reduce(std::span(&total, 1));
  return total;
}

}  // namespace sparsetrain
