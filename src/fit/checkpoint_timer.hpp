#pragma once

#include <optional>

#include "base/stopwatch.hpp"

namespace sparsetrain {

/// Says when a fit writes its checkpoint. Unless the user gives a period, checkpoints take a
/// bounded share of the fit's time, however large they are and however short its epochs.
class CheckpointTimer {
 public:
  CheckpointTimer(std::optional<double> period, bool after_epochs, double bytes)
      : period_(period),
        after_epochs_(after_epochs),
        seconds_spent_(after_epochs ? 0 : bytes / kSlowBytesASecond) {}

  bool is_due(bool ends_epoch) const {
    const double now = clock_.seconds();
    if (period_) return now - last_written_ >= *period_;
    return ((ends_epoch && after_epochs_) || now - last_written_ >= kDefaultPeriod) &&
           seconds_spent_ <= kFreeSeconds + kMostShare * now;
  }

  void note_write(double seconds) {
    seconds_spent_ += seconds;
    last_written_ = clock_.seconds();
  }

 private:
  static constexpr double kDefaultPeriod = 120;
  static constexpr double kMostShare = 0.05;
  static constexpr double kFreeSeconds = 0.25;

  /// A checkpoint that nobody asked for waits until even a slow disk would keep to the share.
  static constexpr double kSlowBytesASecond = 200e6;

  std::optional<double> period_;
  bool after_epochs_;
  double seconds_spent_;
  double last_written_ = 0;
  Stopwatch clock_;
};

}  // namespace sparsetrain
