#include "dataset/spill_source.hpp"

#include <algorithm>
#include <array>
#include <future>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "base/ordered_work.hpp"
#include "kernels/math/random_keys.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

/// With a key, the chunks are shuffled, and then the rows of each window.
class GatheredWindows final : public WindowPlan {
 public:
  GatheredWindows(const RowSource& source, Index window_bytes, Index batch_size,
                  std::optional<std::uint64_t> key, Index readers = 1)
      : source_(source), key_(key), readers_(readers) {
    constexpr Index kMostBytes = Index{16} << 30;  // A window's rows are numbered in 32 bits.
    for (std::int32_t chunk = 0; chunk < std::ssize(source.chunks()); ++chunk) {
      if (source.chunks()[chunk].rows > 0) chunks_.push_back(chunk);
    }
    if (key_) shuffle_rows(chunks_, subkey(*key_, 0));

    Index bytes = 0;
    for (const std::int32_t number : chunks_) {
      const RowSource::ChunkInfo& chunk = source.chunks()[number];
      const Index start = starts_.back();
      const Index reached = chunk_starts_.back();
      const Index end = reached / batch_size * batch_size;
      if (bytes + chunk.bytes > std::min(window_bytes, kMostBytes) && end > start) {
        starts_.push_back(end);
        bytes = bytes / (reached - start) * (reached - end);
      }
      bytes += chunk.bytes;
      chunk_starts_.push_back(reached + chunk.rows);
    }
    if (!chunks_.empty()) starts_.push_back(chunk_starts_.back());
  }

  Rows read(Index window, Window& buffer) const override {
    const Range wanted = places(window);
    buffer.clear();
    Index next = std::ranges::upper_bound(chunk_starts_, wanted.begin) - chunk_starts_.begin() - 1;
    std::vector<std::pair<Index, Chunk>> held(readers_);
    const auto take = [&](Index reader) {
      held[reader] = {next, {}};
      if (chunk_starts_[next] >= wanted.end) return false;
      ++next;
      return true;
    };
    const auto read = [&](Index reader) {
      held[reader].second = source_.read(chunks_[held[reader].first], Need::kAll);
    };
    const auto append = [&](Index reader, Index stage) {
      const auto& [i, chunk] = held[reader];
      const Index begin = std::max(wanted.begin, chunk_starts_[i]);
      const Index end = std::min(wanted.end, chunk_starts_[i + 1]);
      Rows rows = chunk.rows();
      rows.order = rows.order.subspan(begin - chunk_starts_[i], end - begin);
      stage == 0 ? buffer.append_features(rows) : buffer.append_others(rows);
    };
    std::future<void> ordering =
        std::async(readers_ > 1 ? std::launch::async : std::launch::deferred, [&] {
          buffer.order_rows(wanted.size(),
                            key_ ? std::optional(subkey(*key_, window + 1)) : std::nullopt);
        });
    run_in_order(readers_, {take, read, append, 2});
    ordering.get();
    return buffer.finish();
  }

  std::uint64_t key_of(Index window, std::uint64_t key) const override {
    return subkey(key, window);
  }

 private:
  const RowSource& source_;
  std::optional<std::uint64_t> key_;
  Index readers_;
  std::vector<std::int32_t> chunks_;
  std::vector<Index> chunk_starts_{0};
};

class SpillSource final : public RowSource {
 public:
  SpillSource(std::string file, std::vector<ChunkInfo> chunks,
              std::function<Chunk(Range, Need)> read_rows, Index memory_limit, std::string features,
              Index readers)
      : file_(std::move(file)),
        read_rows_(std::move(read_rows)),
        limit_(memory_limit),
        readers_(readers),
        known_{std::move(features)} {
    chunks_ = std::move(chunks);
  }

  Chunk read(Index number, Need need) const override {
    Chunk chunk = read_rows_(chunks_[number].place, std::max(need, least_need_));
    for (const auto& step : steps_) chunk = step(number, std::move(chunk));
    return chunk;
  }

  Source map(const Step& step) const override {
    const auto mapped = std::make_shared<SpillSource>(*this);
    mapped->steps_.push_back(step.apply);
    mapped->least_need_ = std::max(least_need_, step.needs);
    mapped->held_out_rows_.clear();
    Checksum labels;
    Checksum weights;
    for (Index i = 0; i < std::ssize(chunks_); ++i) {
      const Chunk chunk = mapped->read(i, step.observes);
      if (step.observe) step.observe(chunk);
      mapped->chunks_[i].rows = chunk.order->size();
      if (chunk.held_out) mapped->held_out_rows_.push_back(chunk.held_out->order->size());
      if (!steps_.empty() || !chunk.targets) continue;
      add_matrix(labels, *chunk.targets);
      weights.add(chunk.rows().examples.weights);
    }
    if (steps_.empty()) mapped->known_ = {known_.features, labels.text(), weights.text()};
    if (!step.choice_of_rows.empty()) mapped->choice_ = step.choice_of_rows;
    if (!step.new_weights.empty()) mapped->known_.weights = step.new_weights;
    return mapped;
  }

  Source held_out() const override {
    const auto side = std::make_shared<SpillSource>(*this);
    side->steps_.emplace_back([](Index, const Chunk& chunk) { return *chunk.held_out; });
    for (std::size_t i = 0; i < chunks_.size(); ++i) side->chunks_[i].rows = held_out_rows_[i];
    side->known_ = {};
    side->choice_.clear();
    return side;
  }

  // Two windows for training and two for scoring leave an eighth of the limit to the chunks that
  // are being read.
  std::unique_ptr<WindowPlan> plan(WindowPlan::Use use, Index batch_size,
                                   std::optional<std::uint64_t> key) const override {
    if (use == WindowPlan::Use::kSample) {
      require_room_for_batch(batch_size);
      return std::make_unique<GatheredWindows>(*this, limit_ / 16 / 2, batch_size, 0);
    }
    return use == WindowPlan::Use::kTraining
               ? std::make_unique<GatheredWindows>(*this, limit_ / 8 * 3, batch_size, key, readers_)
               : std::make_unique<GatheredWindows>(*this, limit_ / 16, batch_size, key);
  }

  Index spare_bytes() const override { return limit_ / 16; }

  Fingerprints fingerprints() const override { return known_; }

  std::string windows_fingerprint() const override {
    return Checksum().add(std::array{limit_}).add(chunks_).text();
  }

  void add_choice_of_rows(Checksum& checksum) const override { checksum.add(choice_); }

  void add_own_contents(Checksum& checksum, const RowSource& /*training*/) const override {
    checksum.add(known_.features).add(known_.labels).add(known_.weights);
  }

 private:
  void require_room_for_batch(Index batch_size) const {
    double bytes = 0;
    for (const ChunkInfo& chunk : chunks_) bytes += static_cast<double>(chunk.bytes);
    bytes *= static_cast<double>(batch_size) / static_cast<double>(chunks_.back().place.end);
    const auto room = static_cast<double>(limit_) / 8;
    if (bytes <= room) return;
    refuse_file(file_,
                "it is streamed, and a batch of {} rows takes {}. Lower --batch-size, or raise "
                "--memory-limit at least {:.1f}-fold.",
                batch_size, readable_bytes(bytes), bytes / room + 0.05);
  }

  std::string file_;
  std::function<Chunk(Range, Need)> read_rows_;
  Index limit_;
  Index readers_;
  std::vector<std::function<Chunk(Index, Chunk)>> steps_;  ///< The first is the encoding.
  Need least_need_ = Need::kLabels;
  std::vector<Index> held_out_rows_;  ///< of each chunk
  Fingerprints known_;
  std::string choice_;
};

}  // namespace

Source spill_source(std::string file, std::vector<RowSource::ChunkInfo> chunks,
                    std::function<Chunk(Range, Need)> read, Index memory_limit,
                    std::string features, Index readers) {
  return std::make_shared<SpillSource>(std::move(file), std::move(chunks), std::move(read),
                                       memory_limit, std::move(features), readers);
}

}  // namespace sparsetrain
