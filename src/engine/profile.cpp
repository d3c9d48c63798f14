#include "engine/profile.hpp"

#include <algorithm>
#include <chrono>
#include <string_view>

namespace sparsetrain {
namespace {

class ProfiledBackend final : public Backend {
 public:
  ProfiledBackend(std::unique_ptr<Backend> timed, Profile& profile)
      : timed_(std::move(timed)), profile_(profile) {}

  void prepare_batch(Index batch) override {
    lap_start_ = Clock::now();  // The callback between steps is no part of one.
    time("preparing the batch", [&] { timed_->prepare_batch(batch); });
  }
  void table_forward() override {
    time("first layer forward", [&] { timed_->table_forward(); });
  }
  void run_ops(std::span<const Op> steps) override {
    time("later layers, loss and deltas", [&] { timed_->run_ops(steps); });
  }
  void contrast() override {
    time("logits, loss and deltas", [&] { timed_->contrast(); });
  }
  void sum_softmax() override {
    time("the wide last layer", [&] { timed_->sum_softmax(); });
  }
  void train_wide_layer() override {
    time("the wide last layer", [&] { timed_->train_wide_layer(); });
  }
  void column_sums(int layer, Direction direction) override {
    time("batch statistics", [&] { timed_->column_sums(layer, direction); });
  }
  void merge_columns(int layer, Direction direction) override {
    time("batch statistics", [&] { timed_->merge_columns(layer, direction); });
  }
  void gather_outputs() override {
    time("gathering the sampled outputs", [&] { timed_->gather_outputs(); });
  }
  void dense_gradients(Sink sink) override {
    time(sink == Sink::kUpdate ? "later layers' gradients and update" : "later layers' gradients",
         [&] { timed_->dense_gradients(sink); });
  }
  void table_gradients(Sink sink) override {
    time(sink == Sink::kUpdate ? "first layer's gradient and update" : "first layer's gradient",
         [&] { timed_->table_gradients(sink); });
  }
  void measure(const RowTable& flat, const float* gradients, Measure* into) override {
    time("measuring the gradients", [&] { timed_->measure(flat, gradients, into); });
  }
  void clip_and_check() override {
    time("measuring the gradients", [&] { timed_->clip_and_check(); });
  }
  void update_outputs() override {
    time("updating the sampled outputs", [&] { timed_->update_outputs(); });
  }
  void update(const RowTable& flat, const float* gradients) override {
    time("update", [&] { timed_->update(flat, gradients); });
  }
  void advance() override {
    time("ending the step", [&] { timed_->advance(); });
    ++profile_.steps;
  }

  void begin_pass(const NetworkView& network, const Pass& pass) override {
    training_ = pass.purpose == Purpose::kTrain;
    exchanging_ = pass.shard.replicas > 1;
    timed_->begin_pass(network, pass);
  }
  std::function<void()> record(std::function<void()> step) override { return step; }
  void branch(const std::function<void()>& work) override { timed_->branch(work); }
  void join() override { timed_->join(); }
  void answer_query(Index batch) override { timed_->answer_query(batch); }
  LossStats end_pass() override { return timed_->end_pass(); }
  void finish() override { timed_->finish(); }

  bool fuses_dense_updates() const override { return timed_->fuses_dense_updates(); }
  ScoringLimits scoring_limits() const override { return timed_->scoring_limits(); }
  Index spare_bytes() override { return timed_->spare_bytes(); }
  double penalty(const ChosenRows& rows) override { return timed_->penalty(rows); }
  void copy_rows(const ChosenRows& from, const StepState* state, const ChosenRows& to) override {
    timed_->copy_rows(from, state, to);
  }
  void scale_vectors(const Vectors& vectors) override { timed_->scale_vectors(vectors); }
  void clear(const RowTable& floats) override { timed_->clear(floats); }
  DeviceMemory allocate(Index bytes) override { return timed_->allocate(bytes); }
  void upload(std::span<const std::byte> from, void* to) override { timed_->upload(from, to); }
  void download(const void* from, std::span<std::byte> to) override { timed_->download(from, to); }
  void write_rows(std::span<const float> from, const RowTable& table, Index first_row) override {
    timed_->write_rows(from, table, first_row);
  }
  void read_rows(const RowTable& table, const StepState* state, Index first_row,
                 std::span<float> to) override {
    timed_->read_rows(table, state, first_row, to);
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Verb>
  void time(std::string_view name, const Verb& verb) {
    // Nothing but exchanges lies between the verbs of a step.
    if (training_ && exchanging_) end_lap("exchanging and waiting");
    verb();
    if (training_) end_lap(name);
  }

  void end_lap(std::string_view name) {
    timed_->finish();
    const Clock::time_point now = Clock::now();
    std::vector<Profile::Part>& parts = profile_.parts;
    auto part = std::find_if(parts.begin(), parts.end(),
                             [&](const Profile::Part& known) { return known.name == name; });
    if (part == parts.end()) part = parts.insert(part, {std::string(name)});
    part->seconds += std::chrono::duration<double>(now - std::exchange(lap_start_, now)).count();
  }

  std::unique_ptr<Backend> timed_;
  Profile& profile_;
  Clock::time_point lap_start_;
  bool training_ = false;
  bool exchanging_ = false;
};

}  // namespace

std::unique_ptr<Backend> profiled(std::unique_ptr<Backend> backend, Profile& profile) {
  return std::make_unique<ProfiledBackend>(std::move(backend), profile);
}

}  // namespace sparsetrain
