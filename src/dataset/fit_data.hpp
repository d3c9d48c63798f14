#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "dataset/dataset_contents.hpp"
#include "dataset/history_split.hpp"
#include "dataset/stream_splits.hpp"
#include "dataset/windows.hpp"
#include "fit/fit_task.hpp"
#include "sparse/row_order.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

/// What one fit trains and validates on. Its views are valid while it lives.
class FitData {
 public:
  /// Throws an InputError. The options' batch size and validation split are in range.
  FitData(const Dataset& data, const FitOptions& options, const Network& network,
          std::uint64_t seed);
  FitData(const FitData&) = delete;
  FitData& operator=(const FitData&) = delete;

  FitRows for_task() const;

  /// As ModelRows::require_mostly_known(), for FitOptions::validation_data.
  void require_known_validation(const Network& network) const;

  const ModelRows& given() const { return given_; }  ///< before any split

  /// Adds the numbers of rows, what was ignored, and the notes and warnings on the data.
  void describe(FitPlan& plan) const;

 private:
  void hold_out_rows(const Dataset& data, const FitOptions& options, std::uint64_t seed);
  void hold_out_history(const Dataset& data, const FitOptions& options, const Network& network,
                        std::uint64_t seed);
  Rows keep(RowStream stream);
  void take(StreamSplit split);
  void weigh_classes(const std::vector<double>& of_class);
  void draw_sample(const Dataset& data);

  ModelRows given_;
  std::optional<ModelRows> given_for_validation_;

  // What the rows view, if they are in memory.
  std::optional<HistorySplit> history_;
  Array<float> class_weights_;  ///< of each row
  RowSplit rows_;

  // And if they are streamed.
  std::list<RowStream> streams_;
  Window sample_;

  Rows training_;
  Rows validation_;
  bool holds_out_history_ = false;
  bool excludes_seen_ = false;
  Index batch_size_ = 1;
  std::string split_warning_;
};

/// The last layer's bias with which a network that ignores its input does best: the labels' priors
/// or means. Empty for binary and multi-class tasks, which start at 0.
std::vector<float> starting_output_bias(const Network& network, const FitRows& rows);

}  // namespace sparsetrain
