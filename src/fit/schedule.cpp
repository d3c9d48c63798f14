#include "fit/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sparsetrain {
namespace {

double fraction(Index part, Index whole) {
  return part >= whole ? 1 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

double RateSchedule::rate(Index steps_done) const {
  const Index warmup = optimizer.warmup_steps;
  double share = fraction(steps_done, warmup);
  if (optimizer.schedule == Schedule::kCosine && steps_done > warmup) {
    const double progress = fraction(steps_done - warmup, steps_an_epoch * epochs - warmup);
    share = (1 + std::cos(std::numbers::pi * progress)) / 2;
  } else if (optimizer.schedule == Schedule::kStep) {
    const Index stairs = steps_done / (steps_an_epoch * optimizer.decay_every);
    share *= std::pow(optimizer.decay_factor, static_cast<double>(stairs));
  } else if (optimizer.schedule == Schedule::kPlateau) {
    share *= std::pow(optimizer.decay_factor, plateaus);
  }
  const double scheduled = optimizer.learning_rate() * share;
  if (ceilings.empty()) return scheduled;
  return std::min(scheduled,
                  ceilings[std::min(steps_done / steps_an_epoch, std::ssize(ceilings) - 1)]);
}

}  // namespace sparsetrain
