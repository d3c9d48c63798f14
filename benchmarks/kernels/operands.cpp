#include "benchmarks/kernels/operands.hpp"

#include <random>

#include "engine/train_config.hpp"
#include "kernels/math/advance.hpp"

namespace sparsetrain::benchmark {

Array<float> random_floats(Index count, double zero_share) {
  static std::mt19937 generator;
  std::bernoulli_distribution is_zero(zero_share);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Array<float> values(count);
  for (float& value : values) value = is_zero(generator) ? 0 : uniform(generator);
  return values;
}

Parameters::Parameters(Index rows, Index width, bool idle_rows) {
  // As in a replica, separate arrays are shifted out of each other's cache sets.
  const Index apart = idle_rows ? width : round_up(rows * width, 1024) + 320;
  floats_ = Array<float>(3 * (idle_rows ? rows * width : apart));
  if (idle_rows) last_steps_ = Array<std::int32_t>(rows);
  table_ = {.weights = floats_.data(),
            .first_moments = floats_.data() + apart,
            .second_moments = floats_.data() + 2 * apart,
            .last_steps = last_steps_.data(),
            .rows = rows,
            .width = width,
            .stride = idle_rows ? 3 * width : width};
  // Drawing every weight of a wide table would take seconds, so rows are windows on one draw.
  constexpr Index kWindows = 4093;
  const Array<float> drawn = random_floats(kWindows + width);
  for (Index row = 0; row < rows; ++row) {
    const Index offset = row * table_.stride;
    std::copy_n(drawn.data() + row % kWindows, width, table_.weights + offset);
    std::fill_n(table_.first_moments + offset, width, 1e-3F);
    std::fill_n(table_.second_moments + offset, width, 1e-4F);
  }
}

const WarmOptimizer& WarmOptimizer::get() {
  static const WarmOptimizer optimizer;
  return optimizer;
}

WarmOptimizer::WarmOptimizer()
    : state(TrainConfig{.optimizer = {.first_layer = FirstLayer::kTouched}}.first_state(
          Precision::kFp32)),
      coming_gaps(cpu::kLongIdle + 1),
      history_(100) {
  state.history = history_.data();
  state.rates = &rate_;
  state.rate_count = 1;
  open_step(state);
  while (state.steps_done + 1 < std::ssize(history_)) {
    for (std::int32_t gap = 1; gap <= open_gaps(state); ++gap) extend_gap(state, gap);
    close_step(state);
  }
  foresee_gaps(state, coming_gaps.data(), cpu::kLongIdle + 1);
}

float* kernel_scratch() {
  static Array<float> scratch(cpu::kScratchFloats);
  return scratch.data();
}

}  // namespace sparsetrain::benchmark
