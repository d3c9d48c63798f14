#include "metrics/output_errors.hpp"

#include <cmath>

namespace sparsetrain {

void OutputErrors::add_targets(RowLabels labels) {
  rows_ += stated_only_ ? std::ssize(labels.columns) : 1;
  for (std::size_t k = 0; k < labels.columns.size(); ++k) {
    const long double value = labels.values[k];
    Moments& moments = targets_[stated_only_ ? 0 : labels.columns[k]];
    moments.sum += value;
    moments.squares += value * value;
  }
}

void OutputErrors::add_errors(std::span<const float> outputs, RowLabels labels) {
  const std::scoped_lock lock(mutex_);
  std::size_t next = 0;
  for (Index output = 0; output < std::ssize(outputs); ++output) {
    const bool is_stated = next < labels.columns.size() && labels.columns[next] == output;
    if (stated_only_ && !is_stated) continue;
    const Index place = stated_only_ ? 0 : output;
    const double error = double{outputs[output]} - (is_stated ? labels.values[next++] : 0);
    errors_[2 * place] += std::abs(error);
    errors_[2 * place + 1] += error * error;
  }
}

// The order in which replicas add their rows shows in the last bits of a sum, so those are dropped.
double OutputErrors::error_sum(Index output, int power) const {
  int exponent = 0;
  const auto fraction = static_cast<float>(std::frexp(errors_[2 * output + power - 1], &exponent));
  return std::ldexp(double{fraction}, exponent);
}

double OutputErrors::mean_error(int power) const {
  double sum = 0;
  for (Index output = 0; output < std::ssize(targets_); ++output)
    sum += std::ldexp(error_sum(output, power), power * units_.exponent_of(output));
  return sum / static_cast<double>(rows_) / static_cast<double>(targets_.size());
}

double OutputErrors::rmse() const { return std::sqrt(mean_error(2)); }
double OutputErrors::mae() const { return mean_error(1); }

double OutputErrors::r2() const {
  double sum = 0;
  double defined = 0;
  for (Index output = 0; output < std::ssize(targets_); ++output) {
    const auto [total, squares] = targets_[output];
    const long double variation = squares - total * total / static_cast<long double>(rows_);
    if (variation <= 1e-15L * squares) continue;
    sum += 1 - error_sum(output, 2) / static_cast<double>(variation);
    defined += 1;
  }
  return defined == 0 ? NAN : sum / defined;
}

}  // namespace sparsetrain
