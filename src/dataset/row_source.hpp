#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/checksum.hpp"
#include "dataset/window.hpp"
#include "io/labels.hpp"
#include "sparse/remap.hpp"

// A row takes one way: source, encode, split, weigh, EpochLoader. Each of the three steps maps a
// chunk to a chunk, and data in memory is a source with a single chunk.

namespace sparsetrain {

/// For a Chunk's members.
template <class T>
std::shared_ptr<const T> shared(T value) {
  return std::make_shared<T>(std::move(value));
}

/// A number for each row of a chunk.
struct RowValues {
  Array<float> values;
  std::uint64_t identity = next_identity();
};

inline std::shared_ptr<const RowValues> row_values(Array<float> values) {
  return std::make_shared<RowValues>(RowValues{std::move(values)});
}

/// Rows that follow one another in their data set, and are in memory together. Copies share their
/// arrays, and a step of the pipeline replaces those that it changes.
struct Chunk {
  std::shared_ptr<const SparseMatrix> features{};
  std::shared_ptr<const Labels> labels{};
  std::shared_ptr<const RowValues> weights{};

  // Set by encoding.
  std::shared_ptr<const SparseMatrix> targets{};
  std::shared_ptr<const RowValues> row_scales{};         ///< Divided data has them from the start.
  std::shared_ptr<const Array<std::int32_t>> order{};    ///< the rows in use, ascending
  std::shared_ptr<const Array<std::uint64_t>> groups{};  ///< of all rows, where they have any
  Dropped dropped_features{};
  Dropped dropped_labels{};
  std::shared_ptr<const SparseMatrix> seen{};  ///< see Rows::seen; a split may replace it

  // Set by a split.
  std::shared_ptr<const Chunk> held_out{};

  Rows rows() const;
};

/// What a reader will look at. With kLabels, a chunk may lack its features and their scales.
/// Streamed rows that ranks divide bring the scales of the whole rows only with kUnitScales.
enum class Need { kLabels, kAll, kUnitScales };

/// How many threads prepare a window for training. Several GPUs take rows faster than one thread
/// can supply them.
int loader_threads();

/// One pass over an encoded source, cut into windows of whole batches that each fit memory.
class WindowPlan {
 public:
  enum class Use { kTraining, kScoring, kSample };

  virtual ~WindowPlan() = default;

  Index count() const { return std::ssize(starts_) - 1; }

  // A place is a row's position in the pass.
  Range places(Index window) const { return {starts_[window], starts_[window + 1]}; }
  Index window_holding(Index place) const;

  /// The rows are valid until `buffer` is used again. Any thread may read any window.
  virtual Rows read(Index window, Window& buffer) const = 0;

  /// The key for a window's own random draws, given that of its pass.
  virtual std::uint64_t key_of(Index window, std::uint64_t key) const = 0;

 protected:
  std::vector<Index> starts_{0};
};

/// Texts that differ where the rows do. Checkpoints store them, so each kind of source must keep
/// its own.
struct Fingerprints {
  std::string features{};
  std::string labels{};
  std::string weights{};
};

class RowSource;
using Source = std::shared_ptr<const RowSource>;

/// A data set's rows at one stage of the pipeline. Only the sources know where the rows lie.
class RowSource {
 public:
  struct ChunkInfo {
    Range place;  ///< among the data set's rows
    Index rows;   ///< those of them that are in use
    Index bytes;  ///< that all of them take in memory
  };

  struct Step {
    std::function<Chunk(Index number, Chunk)> apply;
    Need needs = Need::kLabels;  ///< to make a chunk's targets and order

    // map() shows each result once, in order, with at least this much in it.
    std::function<void(const Chunk&)> observe{};
    Need observes = Need::kLabels;

    // For the fingerprints of a source that is too large to read for them.
    std::string choice_of_rows{};
    std::string new_weights{};
  };

  virtual ~RowSource() = default;

  const std::vector<ChunkInfo>& chunks() const { return chunks_; }  ///< in the files' order
  Index rows() const;

  /// Safe from any number of threads.
  virtual Chunk read(Index chunk, Need need) const = 0;

  /// Applies the step to every chunk now, so that its errors show. A source in memory keeps the
  /// result, and one on disk applies the step again whenever a chunk is read.
  virtual Source map(const Step& step) const = 0;

  /// The rows that the last split set aside.
  virtual Source held_out() const = 0;

  /// Shuffled by the key, if there is one. Throws an InputError if a batch is too large.
  virtual std::unique_ptr<WindowPlan> plan(WindowPlan::Use use, Index batch_size,
                                           std::optional<std::uint64_t> key) const = 0;

  /// How much a reader may hold for all rows together, beside their windows.
  virtual Index spare_bytes() const = 0;

  virtual Fingerprints fingerprints() const = 0;

  /// Empty where nothing but its key decides the order of a pass.
  virtual std::string windows_fingerprint() const { return ""; }

  // The parts of a split's fingerprint: which rows are in use, and what they do not share with
  // `training`.
  virtual void add_choice_of_rows(Checksum& checksum) const = 0;
  virtual void add_own_contents(Checksum& checksum, const RowSource& training) const = 0;

  void for_each_chunk(Need need, const std::function<void(const Chunk&)>& visit) const;

  /// Shows all rows in order, and reads each window while the one before is in use. Where they are
  /// cut depends on the data and its memory limit alone, so all ranks of a job make the same calls.
  void for_each_window(const std::function<void(const Rows&)>& visit) const;

 protected:
  std::vector<ChunkInfo> chunks_;
};

/// It has the one chunk, whose arrays are never copied.
Source memory_source(Chunk chunk);

}  // namespace sparsetrain
