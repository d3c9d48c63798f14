// The bounds must be wide enough for each precision, and narrow enough to show anything worse.

#include "reference/rounding.hpp"
#include "hardware/probe.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "backend/cpu/cpu_devices.hpp"
#include "sparsetrain/names.hpp"
#include "tests/support/problem.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

Probe probe_cpu(const Problem& problem, const Edited& weights, Precision precision = {},
                const TrainConfig& training = {}) {
  return probe_first_step(cpu::make_devices(1, 1).front(), problem.network, weights,
                          problem.batches(problem.features.rows), training, precision);
}

DeviceParity compare_probe(const Probe& probe, const Problem& problem, const Edited& weights,
                           Precision precision = {}, const TrainConfig& training = {}) {
  return reference::compare(probe, problem.network, weights, problem.batches(problem.features.rows),
                            training.seed, training.objective, precision);
}

/// The device runs with weights of its own.
DeviceParity compare_cpu(const Problem& problem, const Edited& intended, const Edited& used) {
  return compare_probe(probe_cpu(problem, used), problem, intended);
}

bool agrees(const DeviceParity& device) { return ParityReport{.devices = {device}}.agrees(); }

TEST(Rounding, ExplainsFloat32ButNotTf32OrNaN) {
  const Problem problem({.rows = 32, .hidden = {500, 200}, .activation = Activation::kRelu});
  const Edited tf32([](const Tensor& tensor, Index, float x) {
    return tensor.layer == 1
               ? std::bit_cast<float>((std::bit_cast<unsigned>(x) + 0x1000) & ~0x1FFFU)
               : x;
  });
  const Edited nan([](const Tensor& tensor, Index i, float x) {
    return !tensor.is_matrix() && i == 0 ? NAN : x;
  });
  EXPECT_TRUE(agrees(compare_cpu(problem, Edited(), Edited())));
  EXPECT_FALSE(agrees(compare_cpu(problem, Edited(), tf32)));
  EXPECT_FALSE(agrees(compare_cpu(problem, Edited(), nan)));
}

/// Each activation with each norm, and the losses in turn.
std::vector<Sizes> every_kind_of_layer() {
  std::vector<Sizes> all;
  for (const auto& activation : kActivationNames) {
    for (const auto& norm : kNormNames) {
      all.push_back({.rows = 16,
                     .features = 20,
                     .hidden = {24, 12},
                     .classes = 5,
                     .activation = activation.second,
                     .dropout = 0.2F,
                     .loss = kLossNames[(all.size() + all.size() / 6) % 6].second,
                     .norm = norm.second,
                     .input_dropout = 0.1F,
                     .weighted = true,
                     .scaled = true,
                     .transposed = all.size() % 2 == 0});
    }
  }
  return all;
}

TEST(Rounding, ExplainsEachPrecisionButNotAWrongGradient) {
  const Edited weights = uneven_weights();
  for (const Sizes& sizes : every_kind_of_layer()) {
    const Problem problem(sizes);
    for (const auto& [name, precision] : kPrecisionNames) {
      SCOPED_TRACE(::testing::PrintToString(std::tuple(name, sizes.activation, sizes.norm)));
      Probe probe = probe_cpu(problem, weights, precision);
      EXPECT_TRUE(agrees(compare_probe(probe, problem, weights, precision)));

      const float wrong = precision == Precision::kFp32   ? 0.99F
                          : precision == Precision::kBf16 ? 0.8F
                                                          : 0.97F;
      for (std::vector<float>& gradients : probe.gradients) {
        for (float& gradient : gradients) gradient *= wrong;
      }
      for (const Discrepancy& tensor : compare_probe(probe, problem, weights, precision).tensors) {
        const bool cancelled =
            sizes.norm == Norm::kBatch && tensor.layer < 2 && tensor.tensor == "bias gradient";
        EXPECT_EQ(tensor.is_explained(), cancelled || tensor.tensor == "outputs")
            << tensor.layer << " " << tensor.tensor;
      }
    }
  }
}

TEST(Rounding, APrecisionFailsTheBoundsOfAnother) {
  const Problem problem({.rows = 32, .hidden = {64, 32}, .activation = Activation::kLeakyRelu});
  for (const auto& [used_name, used] : kPrecisionNames) {
    const Probe probe = probe_cpu(problem, Edited(), used);
    EXPECT_TRUE(agrees(compare_probe(probe, problem, Edited(), used))) << used_name;
    for (const Precision claimed : {Precision::kFp32, Precision::kBf16}) {
      EXPECT_EQ(agrees(compare_probe(probe, problem, Edited(), claimed)), used == claimed)
          << used_name;
    }
  }
}

// TF32 has the same mantissa, so its bounds fail only by the subnormals.
TEST(Rounding, ExplainsSubnormalWeightsAndDeltasInFp16) {
  const Edited tiny(
      [](const Tensor& tensor, Index, float x) { return tensor.layer > 0 ? x * 1e-6F : x; });
  const Edited usual;
  for (const auto& [weights, row_weight] : {std::pair{&tiny, 1.0F}, {&usual, 1e-9F}}) {
    Problem problem({.rows = 32});
    problem.weights.assign(32, row_weight);
    const Probe probe = probe_cpu(problem, *weights, Precision::kFp16);
    EXPECT_TRUE(agrees(compare_probe(probe, problem, *weights, Precision::kFp16)));
    EXPECT_FALSE(agrees(compare_probe(probe, problem, *weights, Precision::kTf32)));
  }
}

// Under MAE all deltas have one size, and here all their terms have one sign.
TEST(Rounding, ExplainsDeltasThatAllRoundTheSameWay) {
  const Problem problem({.rows = 3, .hidden = {2}, .classes = 700, .loss = Loss::kMae});
  const Edited alike([](const Tensor& tensor, Index, float x) {
    return tensor.layer == 0 ? x : tensor.is_matrix() ? 1 : 10.0F;
  });
  const Probe probe = probe_cpu(problem, alike, Precision::kBf16);
  EXPECT_TRUE(agrees(compare_probe(probe, problem, alike, Precision::kBf16)));
}

TEST(Rounding, JudgesSmoothingAndTheNegativeRate) {
  const Problem problem({.rows = 32, .classes = 2});
  for (const TrainConfig& training : {TrainConfig{.objective = {.label_smoothing = 0.1F}},
                                      TrainConfig{.objective = {.negative_rate = 0.5}}}) {
    const Probe probe = probe_cpu(problem, Edited(), {}, training);
    EXPECT_TRUE(agrees(compare_probe(probe, problem, Edited(), {}, training)));
    EXPECT_FALSE(agrees(compare_probe(probe, problem, Edited())));
  }
}

TEST(Rounding, AReluMayFlipOnlyWithinRoundingOfZero) {
  Problem problem({.rows = 1, .features = 1, .hidden = {4}, .activation = Activation::kRelu});
  problem.features = {1, 1, Array<Index>(std::array<Index, 2>{0, 1}), Array<std::int32_t>(1),
                      Array<float>(std::array{1.0F})};
  // The first unit's sum is 1 + bias.
  const auto with_bias = [](float bias) {
    return Edited([=](const Tensor& tensor, Index i, float x) {
      return tensor.layer > 0 || i > 0 ? x : !tensor.is_matrix() ? bias : 1;
    });
  };
  const DeviceParity near = compare_cpu(problem, with_bias(-1), with_bias(-1 + 0x1p-24F));
  EXPECT_EQ(near.relu_flips, 1);
  EXPECT_TRUE(agrees(near));
  EXPECT_FALSE(agrees(compare_cpu(problem, with_bias(-1.001F), with_bias(-1 + 0x1p-24F))));
}

}  // namespace
}  // namespace sparsetrain::testing
