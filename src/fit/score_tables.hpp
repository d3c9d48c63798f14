#pragma once

#include <string>
#include <vector>

#include "fit/fit_position.hpp"
#include "model/tensor_file.hpp"

namespace sparsetrain {

/// A fit's epochs and validations, as the two float64 tensors that a checkpoint holds.
class ScoreTables {
 public:
  explicit ScoreTables(const FitPosition& position);

  /// Throws an InputError that does not name the file.
  ScoreTables(const TensorFile& file, std::vector<std::string> metrics);

  /// The names of the columns that follow each loss.
  const std::vector<std::string>& metrics() const { return metrics_; }

  void lay_out(SafetensorsHeader& header) const;
  void write_to(const ByteWriter& write) const;

  /// Sets its epochs and validations. Throws an InputError that does not name the file.
  void restore(FitPosition& position) const;

 private:
  Index epoch_width() const { return 5 + 2 * scores_width(); }
  Index validation_width() const { return 3 + scores_width(); }
  Index scores_width() const { return 2 + std::ssize(metrics_); }
  void append_scores(std::vector<double>& table, const Scores* scores) const;
  Scores scores_at(const double* row) const;

  std::vector<std::string> metrics_;
  std::vector<double> epochs_;
  std::vector<double> validations_;
};

}  // namespace sparsetrain
